// How cards are named, whichever source names them.
#pragma once

#include <cstdint>
#include <string>

#include "common/status/status.h"
#include "coord/v1/hardware.pb.h"

namespace coord {

// Of one host. Links grow with the square of this.
inline constexpr int kMaxCards = 256;

// Card.bus_id from its parts.
std::string BusId(uint32_t domain, uint32_t bus, uint32_t device, uint32_t function);

// Card.bus_id from any vendor's spelling. Empty if `text` is no PCI address, such as "NA".
std::string ParseBusId(const std::string& text);

// "NVIDIA", "Ascend".
absl::string_view VendorName(v1::Vendor vendor);

v1::AscendFamily AscendFamilyOfPciDevice(uint32_t device_id);

// Sets the model, and the family if the name tells it.
void SetAscendModel(const std::string& name, v1::Card& card);

// Adds a link, with its ends in order.
v1::Link& AddLink(uint32_t a, uint32_t b, v1::LinkType type, v1::Topology& topology);

// Copies what only `from` knows. InvalidArgument: they differ in something that a card keeps for
// life, such as its bus id. `into` is filled in even then.
absl::Status FillIn(v1::Card& into, const v1::Card& from);

}  // namespace coord
