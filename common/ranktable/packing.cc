// The text is cut into tokens, each some words and then a number. A token is predicted from those
// that came one and two periods earlier, a period being the tokens of one server. Gzipped, a packed
// table holds, in varints and strings that follow their lengths:
//
//   the text after the last number, the count of the words, each of them, and the count of tokens;
//   for each block of tokens: its period, and then in turn a count of tokens that are as predicted,
//   and one that is not.
#include "common/ranktable/packing.h"

#include <google/protobuf/io/coded_stream.h>
#include <google/protobuf/io/zero_copy_stream_impl_lite.h>

#include <algorithm>
#include <vector>

#include "absl/container/flat_hash_map.h"
#include "absl/strings/ascii.h"
#include "absl/strings/str_cat.h"
#include "common/ranktable/gzip.h"
#include "common/status/status.h"

namespace coord::ranktable {
namespace {

namespace io = google::protobuf::io;

constexpr size_t kBlockTokens = 4096;
constexpr size_t kSampleTokens = 512;
constexpr size_t kLongestPeriod = 256;  // A server of 16 devices has 120 tokens.
constexpr size_t kMostDigits = 18;
constexpr uint64_t kMostTokens = uint64_t{1} << 28;

struct Token {
  uint64_t words = 0;  // Their index.
  uint64_t number = 0;
  bool operator==(const Token&) const = default;
};

struct Tokens {
  std::vector<absl::string_view> words;
  std::vector<Token> list;
  absl::string_view rest;

  // It looks only at what comes before `index`.
  Token Predict(size_t index, size_t period) const {
    if (index < period) return {};
    const Token& last = list[index - period];
    if (index < 2 * period) return last;
    return {last.words, 2 * last.number - list[index - 2 * period].number};
  }
};

Tokens Cut(absl::string_view text) {
  Tokens tokens;
  absl::flat_hash_map<absl::string_view, uint64_t> indexes;
  const auto is_digit = [text](size_t at) {
    return at < text.size() && absl::ascii_isdigit(text[at]);
  };
  size_t start = 0;
  for (size_t at = 0; at < text.size();) {
    // Leading zeros count as words, so that a number has only one spelling.
    if (!is_digit(at) || (text[at] == '0' && is_digit(at + 1))) {
      ++at;
      continue;
    }
    const auto [known, is_new] =
        indexes.try_emplace(text.substr(start, at - start), indexes.size());
    if (is_new) tokens.words.push_back(known->first);
    Token& token = tokens.list.emplace_back(Token{known->second});
    for (const size_t end = at + kMostDigits; at < end && is_digit(at); ++at)
      token.number = 10 * token.number + (text[at] - '0');
    start = at;
  }
  tokens.rest = text.substr(start);
  return tokens;
}

// The one that best predicts the tokens just before `end`. `current` stays if it is good enough.
size_t ChoosePeriod(const Tokens& tokens, size_t end, size_t current) {
  const auto misses = [&](size_t period, size_t enough) {
    size_t count = 0;
    for (size_t i = end - std::min(end, kSampleTokens); i < end && count < enough; ++i)
      count += tokens.list[i] == tokens.Predict(i, period) ? 0 : 1;
    return count;
  };
  size_t fewest = misses(current, kSampleTokens);
  for (size_t period = 1; period <= std::min(kLongestPeriod, end) && fewest > 0; ++period) {
    const size_t count = misses(period, fewest);
    if (count == fewest) continue;
    fewest = count;
    current = period;
  }
  return current;
}

// Small differences of either sign become small numbers.
uint64_t ZigZag(uint64_t difference) { return difference << 1 ^ -(difference >> 63); }
uint64_t UnZigZag(uint64_t code) { return code >> 1 ^ -(code & 1); }

void Write(const Tokens& tokens, io::CodedOutputStream& output) {
  const auto write_text = [&output](absl::string_view text) {
    output.WriteVarint64(text.size());
    output.WriteRaw(text.data(), static_cast<int>(text.size()));
  };
  write_text(tokens.rest);
  output.WriteVarint64(tokens.words.size());
  for (const absl::string_view words : tokens.words) write_text(words);
  output.WriteVarint64(tokens.list.size());
  size_t period = 1;
  for (size_t next = 0; next < tokens.list.size();) {
    const size_t end = std::min(next + kBlockTokens, tokens.list.size());
    period = ChoosePeriod(tokens, end, period);
    output.WriteVarint64(period);
    while (next < end) {
      const size_t first = next;
      while (next < end && tokens.list[next] == tokens.Predict(next, period)) ++next;
      output.WriteVarint64(next - first);
      if (next == end) break;
      const Token predicted = tokens.Predict(next, period);
      const Token& token = tokens.list[next++];
      output.WriteVarint64(token.words ^ predicted.words);
      output.WriteVarint64(ZigZag(token.number - predicted.number));
    }
  }
}

// The result points into `bytes`.
bool Read(absl::string_view bytes, Tokens& tokens) {
  io::CodedInputStream input(reinterpret_cast<const uint8_t*>(bytes.data()),
                             static_cast<int>(bytes.size()));
  const auto read = [&input](uint64_t& value, uint64_t most = UINT64_MAX) {
    return input.ReadVarint64(&value) && value <= most;
  };
  const auto read_text = [&](absl::string_view& text) {
    uint64_t size = 0;
    if (!read(size, bytes.size())) return false;
    text = bytes.substr(input.CurrentPosition(), size);
    return input.Skip(static_cast<int>(size));
  };
  uint64_t count = 0;
  if (!read_text(tokens.rest) || !read(count, bytes.size())) return false;
  tokens.words.resize(count);
  if (!std::ranges::all_of(tokens.words, read_text) || !read(count, kMostTokens)) return false;
  std::vector<Token>& list = tokens.list;
  while (list.size() < count) {
    const size_t end = std::min<size_t>(list.size() + kBlockTokens, count);
    uint64_t period = 0;
    if (!read(period, kLongestPeriod) || period == 0) return false;
    while (list.size() < end) {
      uint64_t hits = 0;
      if (!read(hits, end - list.size())) return false;
      for (; hits > 0; --hits) list.push_back(tokens.Predict(list.size(), period));
      if (list.size() == end) break;
      Token change;
      if (!read(change.words) || !read(change.number)) return false;
      const Token predicted = tokens.Predict(list.size(), period);
      list.push_back({predicted.words ^ change.words, predicted.number + UnZigZag(change.number)});
    }
  }
  return std::ranges::all_of(
      list, [&tokens](const Token& token) { return token.words < tokens.words.size(); });
}

}  // namespace

std::string Pack(absl::string_view text) {
  std::string bytes;
  {
    io::StringOutputStream sink(&bytes);
    io::CodedOutputStream output(&sink);
    Write(Cut(text), output);
  }
  return Gzip(bytes);
}

absl::StatusOr<std::string> Unpack(const std::string& packed) {
  ASSIGN_OR_RETURN(const std::string bytes, Gunzip(packed));
  Tokens tokens;
  if (!Read(bytes, tokens)) return absl::DataLossError("the job's rank table is damaged");
  std::string text;
  for (const Token& token : tokens.list)
    absl::StrAppend(&text, tokens.words[token.words], token.number);
  absl::StrAppend(&text, tokens.rest);
  return text;
}

}  // namespace coord::ranktable
