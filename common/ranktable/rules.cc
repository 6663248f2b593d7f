#include "common/ranktable/rules.h"

#include <algorithm>

#include "absl/container/flat_hash_map.h"
#include "absl/strings/str_split.h"
#include "common/net/address.h"
#include "common/ranktable/meshes.h"
#include "common/text/display.h"
#include "common/text/index_list.h"

namespace coord::ranktable {
namespace {

// A device that has a value which no other may have.
struct Holder {
  const Server* server = nullptr;
  const Device* device = nullptr;

  std::string Name() const { return CardName(*server, *device); }
};

std::string OnLine(Position position) {
  return position.line == 0 ? "" : absl::StrCat(" on line ", position.line);
}

uint32_t HighestDeviceId(v1::AscendFamily family) {
  if (family == v1::ASCEND_FAMILY_910A) return 7;
  return family == v1::ASCEND_FAMILY_910B || family == v1::ASCEND_FAMILY_A3 ? 15 : 31;
}

void CheckServers(const RankTable& table, Problems& problems) {
  absl::flat_hash_map<absl::string_view, Position> ids;
  size_t address_size = 0;
  for (const Server& server : table.servers) {
    if (const auto& [id, position] = server.id; id) {
      const auto [first, is_new] = ids.try_emplace(*id, position);
      if (id->empty() || id->size() > kLongestServerId) {
        problems.Error(position, "server_id must be 1 to ", kLongestServerId, " characters");
      } else if (!is_new) {
        problems.Error(position, "server_id ", Quoted(*id), " is also", OnLine(first->second));
      }
    }
    if (const auto& [ip, position] = server.host_ip; ip) {
      const std::optional<std::string> bytes = PackAddress(*ip);
      if (!bytes) {
        problems.Error(position, server.name, ": host_ip ", Quoted(*ip), " is not an IP address");
      } else if (address_size == 0) {
        address_size = bytes->size();
      } else if (address_size != bytes->size()) {
        problems.Error(position, server.name, ": host_ip ", *ip, " mixes IPv4 with IPv6");
      }
    }
  }
}

void CheckDeviceIds(const Server& server, v1::AscendFamily family, Problems& problems) {
  absl::flat_hash_map<uint32_t, Position> ids;
  for (const Device& device : server.devices) {
    const auto& [id, position] = device.id;
    if (!id) continue;
    const auto [first, is_new] = ids.try_emplace(*id, position);
    if (*id > HighestDeviceId(family)) {
      problems.Error(position, CardName(server, device), ": device_id is the physical id, at most ",
                     HighestDeviceId(family));
    } else if (!is_new) {
      problems.Error(position, CardName(server, device), " is also", OnLine(first->second));
    }
  }
}

// Returns whether the ranks are exactly 0 to N - 1.
bool CheckRanks(const RankTable& table, Problems& problems) {
  const size_t count = table.device_count();
  absl::flat_hash_map<uint32_t, Holder> holders;
  std::vector<Holder> misfits;
  for (const Server& server : table.servers) {
    for (const Device& device : server.devices) {
      const std::optional<uint32_t> rank = device.rank.value;
      if (!rank) continue;
      if ((table.whole && *rank >= count) ||
          !holders.try_emplace(*rank, Holder{&server, &device}).second) {
        misfits.push_back({&server, &device});
      }
    }
  }
  uint32_t unused = 0;
  for (const Holder& misfit : misfits) {
    const auto& [rank, position] = misfit.device->rank;
    while (holders.contains(unused)) ++unused;
    const std::string hint = table.whole ? absl::StrCat("; no card has rank ", unused++) : "";
    if (const auto first = holders.find(*rank); first != holders.end()) {
      problems.Error(position, misfit.Name(), ": rank_id ", *rank, " is also that of ",
                     first->second.Name(), OnLine(first->second.device->rank.position), hint);
    } else {
      problems.Error(position, misfit.Name(), ": rank_id ", *rank, " is not from 0 to ", count - 1,
                     hint);
    }
  }
  return table.whole && holders.size() == count;
}

// Returns whether each server holds one unbroken range.
bool CheckRanges(const RankTable& table, Problems& problems) {
  const size_t errors = problems.error_count;
  for (const Server& server : table.servers) {
    IndexList ranks;
    for (const Device& device : server.devices) ranks.push_back(*device.rank.value);
    std::ranges::sort(ranks);
    if (ranks.back() - ranks.front() + 1 == ranks.size()) continue;
    problems.Error(server.id.position, server.name, " has ranks ",
                   Abbreviated(FormatIndexList(ranks), 80), "; they must be one unbroken range");
  }
  return problems.error_count == errors;
}

using PodsByServer = absl::flat_hash_map<absl::string_view, const SuperPod*>;

std::string PodName(const SuperPod& pod) {
  return "super pod " + Quoted(pod.id.value.value_or(""));
}

PodsByServer CheckPodMembers(const RankTable& table, Problems& problems) {
  PodsByServer pods;
  for (const Server& server : table.servers) {
    if (server.id.value) pods[*server.id.value] = nullptr;
  }
  absl::flat_hash_map<absl::string_view, Position> ids;
  for (const SuperPod& pod : table.super_pods) {
    if (const auto& [id, position] = pod.id; id) {
      const auto [first, is_new] = ids.try_emplace(*id, position);
      if (id->empty()) problems.Error(position, "super_pod_id is empty");
      if (!is_new) problems.Error(position, PodName(pod), " is also", OnLine(first->second));
    }
    for (const auto& [id, position] : pod.servers) {
      if (!id) continue;
      const auto member = pods.find(*id);
      if (member == pods.end()) {
        problems.Error(position, "server ", Quoted(*id), " is not in the table's server_list");
      } else if (member->second != nullptr) {
        problems.Error(position, "server ", Quoted(*id), " is already in ",
                       PodName(*member->second));
      } else {
        member->second = &pod;
      }
    }
  }
  return pods;
}

void CheckSuperPods(const RankTable& table, bool ranks_are_sound, Problems& problems) {
  const PodsByServer pods = CheckPodMembers(table, problems);
  const auto pod_of = [&](const Server& server) {
    return server.id.value ? pods.at(*server.id.value) : nullptr;
  };
  absl::flat_hash_map<std::pair<const SuperPod*, uint32_t>, Holder> holders;
  for (const Server& server : table.servers) {
    const SuperPod* pod = pod_of(server);
    if (pod == nullptr) {
      if (table.whole) problems.Error(server.id.position, server.name, " is in no super pod");
      ranks_are_sound = false;
      continue;
    }
    for (const Device& device : server.devices) {
      const auto& [id, position] = device.super_device_id;
      if (!id) continue;
      const auto [first, is_new] = holders.try_emplace({pod, *id}, Holder{&server, &device});
      if (is_new) continue;
      problems.Error(position, CardName(server, device), ": super_device_id ", *id,
                     " is also that of ", first->second.Name(), ", in the same ", PodName(*pod));
    }
  }
  if (!ranks_are_sound) return;
  absl::flat_hash_map<const SuperPod*, const Server*> last_in_pod;
  const Server* previous = nullptr;
  for (const Server* server : InRankOrder(table)) {
    const Server*& last = last_in_pod[pod_of(*server)];
    if (last != nullptr && last != previous) {
      problems.Error(server->id.position, server->name, " and ", last->name, " are in ",
                     PodName(*pod_of(*server)), ", but ", previous->name,
                     " has ranks between theirs");
    }
    last = previous = server;
  }
}

void Check910A(const Server& server, Problems& problems) {
  const IndexList ids = DeviceIds(server);
  if (ids.empty()) return;
  if (MeshesTake(ids.size()) &&
      (InOneMesh(ids.front(), ids.back()) || ids.size() == kCardsInBothMeshes))
    return;
  problems.Error(server.id.position, server.name, " has cards ", FormatIndexList(ids),
                 "; a 910A server takes all 8, or 1, 2 or 4 among 0-3 or 4-7");
}

void CheckShape(const RankTable& table, v1::AscendFamily family, Problems& problems) {
  const Server& first = table.servers[0];
  const IndexList first_ids = DeviceIds(first);
  const bool is_310 = family == v1::ASCEND_FAMILY_310P || family == v1::ASCEND_FAMILY_310;
  if (is_310 && table.servers.size() > 1) {
    return problems.Error(table.servers[1].id.position, "HCCL joins 310 and 310P cards within one ",
                          "server only, not across ", first.name, " and ", table.servers[1].name);
  }
  for (const Server& server : table.servers) {
    if (family == v1::ASCEND_FAMILY_910A) Check910A(server, problems);
    if (server.devices.size() != first.devices.size()) {
      const std::string message = absl::StrCat(
          server.name, " has ", Count(server.devices.size(), "card"), " and ", first.name, " has ",
          first.devices.size(), "; 910A servers need equally many");
      if (family == v1::ASCEND_FAMILY_910A) problems.Error(server.id.position, message);
      if (family == v1::ASCEND_FAMILY_UNKNOWN) problems.Warn(server.id.position, message);
    } else if (const IndexList ids = DeviceIds(server);
               ids != first_ids && table.super_pods.empty()) {
      problems.Warn(server.id.position, server.name, " has cards ", FormatIndexList(ids), " and ",
                    first.name, " has ", FormatIndexList(first_ids),
                    "; HCCL pairs them in order, so the network must join unlike ids");
    }
  }
}

}  // namespace

std::vector<const Server*> InRankOrder(const RankTable& table) {
  std::vector<const Server*> servers;
  servers.reserve(table.servers.size());
  for (const Server& server : table.servers) servers.push_back(&server);
  std::ranges::sort(servers, {},
                    [](const Server* server) { return server->devices[0].rank.value; });
  return servers;
}

std::vector<uint32_t> DeviceIds(const Server& server) {
  IndexList ids;
  for (const Device& device : server.devices) {
    if (device.id.value) ids.push_back(*device.id.value);
  }
  std::ranges::sort(ids);
  return ids;
}

bool NeedsDeviceIps(const RankTable& table, const Setting& setting) {
  return setting.roce_within_server || (table.servers.size() > 1 && table.super_pods.size() != 1);
}

void CheckDeviceIps(const RankTable& table, bool needed, Problems& problems) {
  absl::flat_hash_map<std::string, Holder> holders;
  size_t address_size = 0;
  for (const Server& server : table.servers) {
    for (const Device& device : server.devices) {
      const auto& [ips, position] = device.ip;
      if (!ips || (ips->empty() && !needed)) continue;
      const Holder holder{&server, &device};
      if (ips->empty()) {
        problems.Error(position, holder.Name(),
                       " has no device IP, which RoCE needs; hccn_tool shows and sets it");
        continue;
      }
      for (const absl::string_view ip : absl::StrSplit(*ips, ',')) {
        const std::optional<std::string> bytes = PackAddress(std::string(ip));
        if (!bytes || (needed && bytes->find_first_not_of('\0') == std::string::npos)) {
          problems.Error(position, holder.Name(), ": device_ip ", Quoted(ip),
                         bytes ? " stands for no address" : " is not an IP address");
          break;
        }
        if (address_size == 0) address_size = bytes->size();
        if (address_size != bytes->size()) {
          problems.Error(position, holder.Name(), ": device_ip ", ip, " mixes IPv4 with IPv6");
          break;
        }
        if (const auto [first, is_new] = holders.try_emplace(*bytes, holder); !is_new) {
          problems.Error(position, holder.Name(), ": device_ip ", ip, " is also that of ",
                         first->second.Name(), OnLine(first->second.device->ip.position));
          break;
        }
      }
    }
  }
}

void CheckRules(const RankTable& table, const Setting& setting, Problems& problems) {
  if (table.servers.empty()) return problems.SortByPosition();
  CheckServers(table, problems);
  const size_t errors = problems.error_count;
  for (const Server& server : table.servers) CheckDeviceIds(server, setting.family, problems);
  if (table.whole && problems.error_count == errors) CheckShape(table, setting.family, problems);
  const bool ranks_are_sound = CheckRanks(table, problems) && CheckRanges(table, problems);
  CheckDeviceIps(table, NeedsDeviceIps(table, setting), problems);
  if (table.form == Form::kV12) CheckSuperPods(table, ranks_are_sound, problems);
  problems.SortByPosition();
}

}  // namespace coord::ranktable
