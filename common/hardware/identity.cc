#include "common/hardware/identity.h"

#include <re2/re2.h>

#include <algorithm>

#include "absl/strings/str_format.h"

namespace coord {
namespace {

// What two descriptions of one card must agree on, as name and value. Unknown values are empty.
std::vector<std::pair<absl::string_view, std::string>> LastingFacts(const v1::Card& card) {
  const v1::AscendChip& chip = card.ascend();
  const auto number = [](bool known, uint32_t value) { return known ? absl::StrCat(value) : ""; };
  return {{"bus id", card.bus_id()},
          {"UUID", card.uuid()},
          {"serial number", card.serial()},
          {"NUMA node", number(card.has_numa(), card.numa())},
          {"family", chip.family() == 0 ? "" : v1::AscendFamily_Name(chip.family())},
          {"logical id", number(chip.has_logical_id(), chip.logical_id())},
          {"physical id", number(chip.has_physical_id(), chip.physical_id())}};
}

}  // namespace

std::string BusId(uint32_t domain, uint32_t bus, uint32_t device, uint32_t function) {
  return absl::StrFormat("%04x:%02x:%02x.%x", domain, bus, device, function);
}

std::string ParseBusId(const std::string& text) {
  static constexpr LazyRE2 kAddress = {R"((\w{4,8}):(\w\w):(\w\w)\.(\d))"};
  uint32_t domain = 0;
  uint32_t bus = 0;
  uint32_t device = 0;
  uint32_t function = 0;
  const bool valid = RE2::FullMatch(text, *kAddress, RE2::Hex(&domain), RE2::Hex(&bus),
                                    RE2::Hex(&device), &function);
  return valid ? BusId(domain, bus, device, function) : "";
}

absl::string_view VendorName(v1::Vendor vendor) {
  switch (vendor) {
    case v1::VENDOR_NVIDIA:
      return "NVIDIA";
    case v1::VENDOR_ASCEND:
      return "Ascend";
    case v1::VENDOR_AMD:
      return "AMD";
    default:
      return "other";
  }
}

v1::AscendFamily AscendFamilyOfPciDevice(uint32_t device_id) {
  switch (device_id) {
    case 0xd100:
      return v1::ASCEND_FAMILY_310;
    case 0xd500:
      return v1::ASCEND_FAMILY_310P;
    case 0xd801:
      return v1::ASCEND_FAMILY_910A;
    case 0xd802:
      return v1::ASCEND_FAMILY_910B;
    case 0xd803:
      return v1::ASCEND_FAMILY_A3;
    default:
      return v1::ASCEND_FAMILY_UNKNOWN;
  }
}

void SetAscendModel(const std::string& name, v1::Card& card) {
  // The first match wins: a "910B" with no digit after it is a grade of the first generation.
  static constexpr struct {
    LazyRE2 pattern;
    v1::AscendFamily family;
  } kNames[] = {{{R"(910(C|_9))"}, v1::ASCEND_FAMILY_A3},
                {{R"(910B\d)"}, v1::ASCEND_FAMILY_910B},
                {{"910(Pro|Premium)?[AB]"}, v1::ASCEND_FAMILY_910A},
                {{"310P"}, v1::ASCEND_FAMILY_310P},
                {{"310|MiniD"}, v1::ASCEND_FAMILY_310}};
  card.set_model(name);
  for (const auto& [pattern, family] : kNames) {
    if (RE2::PartialMatch(name, *pattern)) return card.mutable_ascend()->set_family(family);
  }
}

v1::Link& AddLink(uint32_t a, uint32_t b, v1::LinkType type, v1::Topology& topology) {
  v1::Link& link = *topology.add_links();
  link.set_a(std::min(a, b));
  link.set_b(std::max(a, b));
  link.set_type(type);
  return link;
}

absl::Status FillIn(v1::Card& into, const v1::Card& from) {
  const auto ours = LastingFacts(into);
  const auto theirs = LastingFacts(from);

  v1::Card merged = from;
  if (!into.processes().empty()) merged.clear_processes();
  if (!into.pci_path().empty()) merged.clear_pci_path();
  merged.MergeFrom(into);
  merged.set_index(into.index());
  into = std::move(merged);

  for (size_t i = 0; i < ours.size(); ++i) {
    const auto& [name, value] = ours[i];
    if (!value.empty() && !theirs[i].second.empty() && value != theirs[i].second) {
      return absl::InvalidArgumentError(
          absl::StrCat("its ", name, " is both ", value, " and ", theirs[i].second));
    }
  }
  return absl::OkStatus();
}

}  // namespace coord
