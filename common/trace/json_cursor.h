// Reads JSON in place, without building values or converting numbers.
//
// No library serves here: profilers write names with raw control bytes, lone backslashes and bare
// quotes, and reading must go on after any of them, or after a damaged stretch, in bounded memory.
#pragma once

#include <array>
#include <bit>
#include <cstddef>
#include <cstdint>
#include <cstring>
#include <optional>

#include "absl/strings/string_view.h"

namespace coord::trace {

inline constexpr int kMaxJsonDepth = 64;

// The text must be followed by this many quotes, which stop every loop without a test for the end.
inline constexpr size_t kJsonPadding = 16;

// When a method fails, the cursor is left at what it could not read: at the end, if more text might
// have helped.
class JsonCursor {
 public:
  // With `loose`, a member's string ends at the first quote that the object's end or another member
  // follows, whatever lies before it.
  JsonCursor(const char* at, const char* end, bool loose = false)
      : at_(at), end_(end), loose_(loose) {}

  const char* at() const { return at_; }
  bool AtEnd() const { return at_ >= end_; }

  // The next byte that is not white space.
  char Peek() {
    const char* at = at_;
    while (kClasses[static_cast<uint8_t>(*at)] == kSpace) ++at;
    at_ = at;
    return *at;
  }

  // Not for a quote.
  bool Eat(char byte) {
    if (*at_ != byte && Peek() != byte) return false;
    ++at_;
    return true;
  }

  // `text` is what stands between the quotes, with its escapes.
  bool String(absl::string_view& text) { return Peek() == '"' && StringHere(text); }

  // `text` is as for String, or else the whole value.
  bool Value(absl::string_view& text, int depth = 0) {
    const char first = Peek();
    if (first == '"') return loose_ ? LooseString(text) : StringHere(text);
    const char* start = at_;
    if (first == '{' || first == '[') {
      if (!Container(depth + 1)) return false;
    } else {
      const char* at = start;
      while (kClasses[static_cast<uint8_t>(*at)] == kWord) ++at;
      at_ = at;
    }
    text = {start, static_cast<size_t>(at_ - start)};
    return at_ != start && !AtEnd();
  }

  // Calls `member` with each key. It must read the value, and return whether to go on.
  template <typename Member>
  bool Object(Member member) {
    if (!Eat('{')) return false;
    do {
      if (Peek() != '"') break;
      absl::string_view key;
      if (!StringHere(key) || !Eat(':') || !member(key)) return false;
    } while (Eat(','));
    return Eat('}');
  }

 private:
  enum Class : uint8_t { kWord, kSpace, kOther };
  static constexpr std::array<Class, 256> kClasses = [] {
    std::array<Class, 256> classes{};
    for (const char byte : " \t\r\n") classes[byte] = kSpace;
    for (const char byte : "{}[],:\"") classes[byte] = kOther;  // And the terminating zero.
    return classes;
  }();

  // The first quote or backslash from `at` on, found eight bytes at a time.
  static const char* FindSpecial(const char* at) {
    static_assert(std::endian::native == std::endian::little);
    constexpr uint64_t kOnes = 0x0101010101010101;
    for (;; at += sizeof(uint64_t)) {
      uint64_t word;
      std::memcpy(&word, at, sizeof word);
      const uint64_t quotes = word ^ (kOnes * '"');
      const uint64_t slashes = word ^ (kOnes * '\\');
      const uint64_t zeros = ((quotes - kOnes) | (slashes - kOnes)) & ~word & (kOnes << 7);
      if (zeros != 0) return at + std::countr_zero(zeros) / 8;
    }
  }

  bool StringHere(absl::string_view& text) {
    const char* start = at_ + 1;
    const char* close = FindSpecial(start);
    while (*close == '\\') close = FindSpecial(close + 2);
    return Close(start, close, text);
  }

  bool Close(const char* start, const char* close, absl::string_view& text) {
    if (close >= end_) {
      at_ = end_;
      return false;
    }
    text = {start, static_cast<size_t>(close - start)};
    at_ = close + 1;
    return true;
  }

  [[gnu::noinline]] bool LooseString(absl::string_view& text) {
    const char* start = at_ + 1;
    const char* close = FindSpecial(start);
    while (close < end_ && (*close == '\\' || !EndsMember(close + 1))) {
      close = FindSpecial(close + 1);
    }
    return Close(start, close, text);
  }

  bool EndsMember(const char* after) const {
    JsonCursor next(after, end_);
    if (next.Eat('}')) return next.Eat(',') || next.Eat('}') || next.Eat(']');
    if (!next.Eat(',') || next.Peek() != '"') return false;
    next.at_ = FindSpecial(next.at_ + 1);
    if (next.AtEnd() || *next.at_++ != '"') return false;
    return next.Eat(':');
  }

  [[gnu::noinline]] bool Container(int depth) {
    if (depth > kMaxJsonDepth) return false;
    absl::string_view ignored;
    if (*at_ == '{') return Object([&](absl::string_view) { return Value(ignored, depth); });
    ++at_;
    do {
      if (Peek() == ']') break;
      if (!(*at_ == '"' ? StringHere(ignored) : Value(ignored, depth))) return false;
    } while (Eat(','));
    return Eat(']');
  }

  const char* at_;
  const char* end_;
  bool loose_;
};

// A decimal number times 10^`scale`, exactly but for a fraction that is cut off. A double would
// lose the last digits of a time in nanoseconds.
inline std::optional<int64_t> ParseScaled(absl::string_view text, int scale) {
  const char* at = text.data();
  const char* end = at + text.size();
  const auto eat = [&](char byte) { return at != end && *at == byte ? (++at, true) : false; };
  // More than 19 digits may wrap around, so they give nothing.
  const auto whole = [&]() -> std::optional<uint64_t> {
    const char* start = at;
    uint64_t value = 0;
    for (; at != end && *at >= '0' && *at <= '9'; ++at) value = value * 10 + (*at - '0');
    if (at == start || at - start > 19) return std::nullopt;
    return value;
  };

  const bool negative = eat('-');
  const std::optional<uint64_t> integer = whole();
  if (!integer) return std::nullopt;
  eat('.');
  const char* fraction = at;
  while (at != end && *at >= '0' && *at <= '9') ++at;
  const char* fraction_end = at;
  if (eat('e') || eat('E')) {
    const bool down = !eat('+') && eat('-');
    const std::optional<uint64_t> exponent = whole();
    if (!exponent || *exponent > 400) return std::nullopt;
    scale += down ? -static_cast<int>(*exponent) : static_cast<int>(*exponent);
  }
  if (at != end) return std::nullopt;

  uint64_t value = *integer;
  for (; scale < 0; ++scale) value /= 10;
  for (; scale > 0; --scale) {
    if (value > INT64_MAX / 10) return std::nullopt;
    value = value * 10 + (fraction != fraction_end ? *fraction++ - '0' : 0);
  }
  if (value > INT64_MAX) return std::nullopt;
  return negative ? -static_cast<int64_t>(value) : static_cast<int64_t>(value);
}

}  // namespace coord::trace
