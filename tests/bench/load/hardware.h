// What a made-up server says of itself: eight Ascend 910B cards and 192 cores, with every field
// that discovery fills in on a real one.
#pragma once

#include <string>

#include "absl/strings/str_cat.h"
#include "absl/strings/str_format.h"
#include "coord/v1/hardware.pb.h"
#include "coord/v1/node.pb.h"

namespace coord::load {

inline constexpr uint32_t kCards = 8;
inline constexpr uint32_t kMostHosts = 64'000;  // That have addresses.

inline std::string NameOf(uint32_t host) { return absl::StrFormat("npu%05d", host); }

// Each network numbers its hosts in order, 250 to a subnet.
inline std::string AddressOn(uint32_t network, uint32_t host) {
  return absl::StrCat("10.", network, ".", host / 250, ".", 2 + host % 250);
}

// Unique, and without any pattern: each step permutes the 24 bits.
inline std::string ScatteredAddress(uint32_t number) {
  for (int round = 0; round < 3; ++round) {
    number = (number * 0x9E3779 + 1) & 0xFFFFFF;
    number ^= number >> 12;
  }
  return absl::StrCat("29.", number >> 16, ".", number >> 8 & 255, ".", number & 255);
}

inline v1::NodeInfo InfoOf(uint32_t host) {
  v1::NodeInfo info;
  info.set_version("load generator");
  info.set_coordinator_address("10.0.255.1");
  info.set_work_directory("/var/tmp");
  for (uint32_t network = 0; network < 3; ++network) {
    v1::NetworkAddress& address = *info.add_addresses();
    address.set_interface(absl::StrCat("enp189s0f", network));
    address.set_address(AddressOn(network, host));
  }
  *info.mutable_preferred() = info.addresses(0);
  return info;
}

inline v1::Topology TopologyOf(uint32_t host, bool scattered) {
  constexpr uint32_t kCoresPerNuma = 24;
  constexpr uint32_t kNumaNodes = 8;
  const auto cpus = [](uint32_t first_numa, uint32_t count) {
    return absl::StrCat(first_numa * kCoresPerNuma, "-", (first_numa + count) * kCoresPerNuma - 1);
  };
  const auto plug_in = [](auto& device, uint32_t bus) {
    device.set_bus_id(absl::StrFormat("0000:%02x:00.0", bus));
    device.add_pci_path(absl::StrFormat("0000:%02x:00.0", bus & 0xF0));
  };
  v1::Topology topology;
  topology.set_architecture("aarch64");
  topology.set_cpu_model("Kunpeng-920");
  topology.set_allowed_cpus(cpus(0, kNumaNodes));
  (*topology.mutable_labels())["switch"] = absl::StrCat("leaf", host / 32);
  for (uint32_t cpu = 0; cpu < kNumaNodes * kCoresPerNuma; ++cpu)
    topology.add_cores(absl::StrCat(cpu));
  for (uint32_t id = 0; id < kNumaNodes; ++id) {
    v1::NumaNode& node = *topology.add_numa();
    node.set_id(id);
    node.set_cpus(cpus(id, 1));
    // No two hosts have quite the same.
    node.set_memory_bytes((uint64_t{192} << 30) - uint64_t{4096} * (host * 31 % 1009 + id));
    node.set_package(id / 2);
    if (id % 2 != 0) continue;
    v1::Package& package = *topology.add_packages();
    package.set_id(id / 2);
    package.set_cpus(cpus(id, 2));
    v1::Nic& nic = *topology.add_nics();
    nic.set_name(absl::StrCat("enp189s0f", id / 2));
    nic.set_numa(0);
    plug_in(nic, 0xB1 + id / 2);
  }
  for (uint32_t index = 0; index < kCards; ++index) {
    v1::Card& card = *topology.add_cards();
    card.set_index(index);
    card.set_vendor(v1::VENDOR_ASCEND);
    plug_in(card, 0xC1 - index / 2 * 0x40 + index % 2);
    card.set_numa(6 - index / 2 * 2);
    card.set_cpus(cpus(card.numa(), 1));
    card.set_model("Ascend 910B3");
    card.set_uuid(absl::StrFormat("%08X-%08X-3A5C2072-BB10485A-9F00301B", host, index));
    card.set_serial(absl::StrFormat("1023%07d%d", host, index));
    card.set_memory_bytes(uint64_t{64} << 30);
    card.set_nearest_nic(topology.nics(0).name());
    card.set_health("OK");
    card.set_driver_version("24.1.rc3");
    v1::AscendChip& chip = *card.mutable_ascend();
    chip.set_family(v1::ASCEND_FAMILY_910B);
    chip.set_card_id(index);
    chip.set_chip_id(0);
    chip.set_logical_id(index);
    chip.set_physical_id(index);
    chip.set_device_ip(scattered ? ScatteredAddress(host * kCards + index)
                                 : AddressOn(100 + index, host));
    chip.set_netmask("255.255.255.0");
    chip.set_tls_enabled(false);
    for (uint32_t other = index + 1; other < kCards; ++other) {
      v1::Link& link = *topology.add_links();
      link.set_a(index);
      link.set_b(other);
      link.set_type(v1::LINK_TYPE_HCCS);
    }
  }
  return topology;
}

}  // namespace coord::load
