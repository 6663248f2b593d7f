#include "common/ranktable/json.h"

#include <rapidjson/error/en.h>
#include <rapidjson/memorystream.h>
#include <rapidjson/reader.h>

#include "absl/strings/ascii.h"
#include "absl/strings/match.h"
#include "absl/strings/strip.h"
#include "common/text/display.h"

namespace coord::ranktable {
namespace {

constexpr size_t kDeepestNesting = 32;
constexpr size_t kMostValues = 2'000'000;

// Receives RapidJSON's events, each of which comes just after its token has been read.
class TreeBuilder : public rapidjson::BaseReaderHandler<rapidjson::UTF8<>, TreeBuilder> {
 public:
  TreeBuilder(absl::string_view text, const rapidjson::MemoryStream& stream)
      : text_(text), stream_(stream), open_(1) {}

  bool Null() { return Add(Json::Type::kLiteral, "null"); }
  bool Bool(bool value) { return Add(Json::Type::kLiteral, value ? "true" : "false"); }
  bool RawNumber(const char* text, size_t size, bool) {
    return Add(Json::Type::kNumber, {text, size});
  }
  bool String(const char* text, size_t size, bool) {
    return Add(Json::Type::kString, {text, size});
  }
  bool Key(const char* text, size_t size, bool) {
    key_.assign(text, size);
    token_end_ = stream_.Tell();
    return true;
  }
  bool StartObject() { return Open(Json::Type::kObject); }
  bool StartArray() { return Open(Json::Type::kList); }
  bool EndObject(size_t) { return Close(); }
  bool EndArray(size_t) { return Close(); }

  Json& root() { return open_[0].children[0]; }

  // Offsets never decrease, so each byte is looked at once.
  Position PositionOf(size_t offset) {
    for (; counted_ < offset; ++counted_) {
      if (text_[counted_] == '\n') {
        position_ = {position_.line + 1, 1};
      } else {
        ++position_.column;
      }
    }
    return position_;
  }

  // The innermost list or object that has not been closed.
  const Json* unclosed() const { return open_.size() > 1 ? &open_.back() : nullptr; }

 private:
  Json Make(Json::Type type, absl::string_view text) {
    const size_t start = text_.find_first_not_of(" \t\r\n,:", token_end_);
    token_end_ = stream_.Tell();
    return {type, PositionOf(start), std::exchange(key_, {}), std::string(text)};
  }
  bool Add(Json::Type type, absl::string_view text) {
    open_.back().children.push_back(Make(type, text));
    return ++values_ <= kMostValues;
  }
  bool Open(Json::Type type) {
    open_.push_back(Make(type, ""));
    return ++values_ <= kMostValues && open_.size() <= kDeepestNesting + 1;
  }
  bool Close() {
    token_end_ = stream_.Tell();
    open_[open_.size() - 2].children.push_back(std::move(open_.back()));
    open_.pop_back();
    return true;
  }

  const absl::string_view text_;
  const rapidjson::MemoryStream& stream_;
  std::vector<Json> open_;  // The first only holds the root.
  std::string key_;
  size_t values_ = 0;
  size_t token_end_ = 0;
  size_t counted_ = 0;
  Position position_{1, 1};
};

// The slips that people make most often, in plainer words than the parser's.
std::string Explain(rapidjson::ParseErrorCode code, absl::string_view before,
                    absl::string_view rest) {
  if (code == rapidjson::kParseErrorDocumentEmpty) return "the file is empty";
  if (absl::StartsWith(rest, "//") || absl::StartsWith(rest, "/*") || absl::StartsWith(rest, "#")) {
    return "HCCL takes no comments";
  }
  if ((absl::StartsWith(rest, "]") || absl::StartsWith(rest, "}")) &&
      absl::EndsWith(absl::StripTrailingAsciiWhitespace(before), ",")) {
    return "remove the comma before this bracket";
  }
  if (absl::StartsWith(rest, "'") || absl::StartsWith(rest, "“")) {
    return "strings need plain double quotes";
  }
  std::string words(absl::StripSuffix(rapidjson::GetParseError_En(code), "."));
  words[0] = absl::ascii_tolower(words[0]);
  if (rest.empty()) return words + " at the end of the file";
  return absl::StrCat(words, " at ",
                      Quoted(Abbreviated(rest.substr(0, rest.find_first_of("\r\n")), 24)));
}

}  // namespace

std::optional<Json> ParseJson(absl::string_view text, Problems& problems) {
  absl::ConsumePrefix(&text, kByteOrderMark);
  rapidjson::MemoryStream stream(text.data(), text.size());
  TreeBuilder builder(text, stream);
  // The parser would take a NUL for the end of the text.
  if (const size_t nul = text.find('\0'); nul != text.npos) {
    problems.Error(builder.PositionOf(nul), "a NUL byte; if this is UTF-16, save it as UTF-8");
    return std::nullopt;
  }
  constexpr int kFlags =
      rapidjson::kParseNumbersAsStringsFlag | rapidjson::kParseValidateEncodingFlag;
  const rapidjson::ParseResult result = rapidjson::Reader().Parse<kFlags>(stream, builder);
  if (!result.IsError()) return std::move(builder.root());

  const size_t offset = std::min(result.Offset(), text.size());
  if (result.Code() == rapidjson::kParseErrorTermination) {
    problems.Error(builder.PositionOf(offset), "a rank table has at most ", kMostValues,
                   " values, nested at most ", kDeepestNesting, " deep");
    return std::nullopt;
  }
  std::string message = Explain(result.Code(), text.substr(0, offset), text.substr(offset));
  if (const Json* open = builder.unclosed()) {
    absl::StrAppend(&message, ", in the ", open->type == Json::Type::kList ? "list" : "object",
                    " that opens on line ", open->position.line);
  }
  problems.Error(builder.PositionOf(offset), "not JSON: ", message);
  return std::nullopt;
}

}  // namespace coord::ranktable
