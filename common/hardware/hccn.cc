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

absl::StatusOr<std::map<uint32_t, DevicePort>> ParseHccnPorts(absl::string_view text) {
  static constexpr LazyRE2 kChipKey = {R"((\w+)_(\d+))"};
  static constexpr LazyRE2 kQuoted = {R"(["'](.*)["'])"};
  static constexpr LazyRE2 kComment = {"(?:^| )[#;].*"};
  ASSIGN_OR_RETURN(std::vector<Line> lines, CleanLines(text));
  std::map<uint32_t, std::string> ipv4;
  std::map<uint32_t, std::string> ipv6;
  std::map<uint32_t, DevicePort> ports;
  const Line* foreign = nullptr;
  bool recognised = false;
  for (Line& line : lines) {
    RE2::Replace(&line.text, *kComment, "");
    if (line.text.empty()) continue;
    std::optional<Field> field = SplitField(line, '=');
    std::string name;
    uint32_t id = 0;
    if (!RE2::FullMatch(field ? field->key : line.text, *kChipKey, &name, &id)) {
      if (foreign == nullptr) foreign = &line;
      continue;
    }
    if (!field) return LineError(line, absl::StrCat(Quoted(line.text), " has no '=' and value"));
    recognised = true;
    RE2::FullMatch(std::string(field->value), *kQuoted, &field->value);
    if (field->value.empty()) continue;
    if (name == "netmask") ports[id].netmask = field->value;
    if (name == "tls_enable") ports[id].tls_enabled = field->value != "0";
    if (name != "address" && name != "ipv6_address") continue;
    RETURN_IF_ERROR(CheckAddress(line, field->value));
    const std::string& first =
        (name == "address" ? ipv4 : ipv6).try_emplace(id, field->value).first->second;
    if (first != field->value) {
      return LineError(line, absl::StrCat(field->key, " is both ", first, " and ", field->value,
                                          "; give one host's hccn.conf"));
    }
  }
  if (foreign != nullptr && !recognised) {
    return ForeignText({foreign, 1}, "hccn.conf, with lines such as address_0=192.168.100.101");
  }
  ipv4.merge(ipv6);
  std::erase_if(ports, [&](const auto& port) { return !ipv4.contains(port.first); });
  for (const auto& [id, address] : ipv4) ports[id].address = address;
  return ports;
}

absl::StatusOr<DevicePort> ParseHccnToolPort(absl::string_view text) {
  ASSIGN_OR_RETURN(const std::vector<Line> lines, CleanLines(text));
  DevicePort port;
  for (const Line& line : lines) {
    const Field field = SplitField(line).value_or(Field());
    if (field.key != "ipaddr" && field.key != "netmask") continue;
    RETURN_IF_ERROR(CheckAddress(line, field.value));
    (field.key == "ipaddr" ? port.address : port.netmask) = field.value;
  }
  if (port.address.empty()) return ForeignText(lines, "a line 'ipaddr:'");
  return port;
}

}  // namespace coord
