#include "common/hardware/hccn.h"

#include <arpa/inet.h>
#include <re2/re2.h>

#include "common/hardware/lines.h"
#include "common/text/display.h"

namespace coord {
namespace {

absl::Status CheckAddress(const Line& line, const std::string& address) {
  in6_addr bytes;
  if (inet_pton(AF_INET, address.c_str(), &bytes) == 1 ||
      inet_pton(AF_INET6, address.c_str(), &bytes) == 1) {
    return absl::OkStatus();
  }
  return LineError(line, absl::StrCat(Quoted(address), " is not an IP address"));
}

}  // namespace

absl::StatusOr<DeviceAddresses> ParseHccnConf(absl::string_view text) {
  static constexpr LazyRE2 kChipKey = {R"((\w+)_(\d+))"};
  static constexpr LazyRE2 kComment = {"(?:^| )[#;].*"};
  ASSIGN_OR_RETURN(std::vector<Line> lines, CleanLines(text));
  DeviceAddresses ipv4;
  DeviceAddresses ipv6;
  const Line* foreign = nullptr;
  bool recognised = false;
  for (Line& line : lines) {
    RE2::Replace(&line.text, *kComment, "");
    if (line.text.empty()) continue;
    const std::optional<Field> field = SplitField(line, '=');
    std::string name;
    uint32_t id = 0;
    if (!RE2::FullMatch(field ? field->key : line.text, *kChipKey, &name, &id)) {
      if (foreign == nullptr) foreign = &line;
      continue;
    }
    if (!field) return LineError(line, absl::StrCat(Quoted(line.text), " has no '=' and value"));
    recognised = true;
    if ((name != "address" && name != "ipv6_address") || field->value.empty()) continue;
    RETURN_IF_ERROR(CheckAddress(line, field->value));
    const std::string& first =
        (name == "address" ? ipv4 : ipv6).try_emplace(id, field->value).first->second;
    if (first != field->value) {
      return LineError(line, absl::StrCat(field->key, " is both ", first, " and ", field->value,
                                          "; give one host's hccn.conf"));
    }
  }
  if (foreign != nullptr && !recognised) {
    return LineError(*foreign, absl::StrCat("expected hccn.conf, with lines such as "
                                            "address_0=192.168.100.101, but found ",
                                            Quoted(foreign->text)));
  }
  ipv4.merge(ipv6);
  return ipv4;
}

absl::StatusOr<std::string> ParseHccnToolAddress(absl::string_view text) {
  ASSIGN_OR_RETURN(const std::vector<Line> lines, CleanLines(text));
  for (const Line& line : lines) {
    const std::optional<Field> field = SplitField(line);
    if (!field || field->key != "ipaddr") continue;
    RETURN_IF_ERROR(CheckAddress(line, field->value));
    return field->value;
  }
  if (lines.empty()) return absl::InvalidArgumentError("hccn_tool printed nothing");
  return LineError(lines[0], absl::StrCat("expected 'ipaddr:', but found ", Quoted(lines[0].text)));
}

}  // namespace coord
