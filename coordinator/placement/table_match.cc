#include "coordinator/placement/table_match.h"

#include <algorithm>

#include "absl/container/flat_hash_map.h"
#include "absl/strings/str_split.h"
#include "common/net/address.h"
#include "common/ranktable/rules.h"
#include "common/text/display.h"
#include "common/text/index_list.h"
#include "coordinator/placement/offer.h"

namespace coord {
namespace {

using ranktable::Device;
using ranktable::Problems;
using ranktable::Server;

// An address in one spelling; any other text as it is.
std::string KeyOf(const std::string& text) { return PackAddress(text).value_or(text); }

std::vector<std::string> IpKeys(const Device& device) {
  std::vector<std::string> keys = absl::StrSplit(*device.ip.value, ',', absl::SkipEmpty());
  for (std::string& key : keys) key = KeyOf(key);
  return keys;
}

// Leads from a name or an address to the one node that has it.
class NodeIndex {
 public:
  void Add(const std::string& text, const NodeView* view) {
    if (text.empty()) return;
    const NodeView*& known = views_.try_emplace(KeyOf(text), view).first->second;
    if (known != view) known = nullptr;
  }
  const NodeView* Find(const std::string& key) const {
    const auto found = views_.find(key);
    return found == views_.end() ? nullptr : found->second;
  }

 private:
  absl::flat_hash_map<std::string, const NodeView*> views_;
};

// Names and addresses come first, so that a mistyped device IP is blamed on the right node.
void Identify(std::vector<SeatedServer>& seats, const std::vector<const NodeView*>& candidates) {
  NodeIndex by_identity;
  NodeIndex by_device_ip;
  for (const NodeView* view : candidates) {
    by_identity.Add(view->name(), view);
    for (const v1::NetworkAddress& address : view->node->info().addresses())
      if (!IsLoopback(address.address())) by_identity.Add(address.address(), view);
    for (const v1::Card* card : AscendCards(*view->topology))
      by_device_ip.Add(card->ascend().device_ip(), view);
  }
  for (auto& [server, view] : seats) {
    view = by_identity.Find(KeyOf(*server->id.value));
    if (view == nullptr && server->host_ip.value)
      view = by_identity.Find(KeyOf(*server->host_ip.value));
    for (const Device& device : server->devices) {
      for (const std::string& key : IpKeys(device))
        if (view == nullptr) view = by_device_ip.Find(key);
    }
  }
}

// A server's id may be a mere label. Such servers take the remaining nodes, if those leave no
// choice.
void SeatTheRest(std::vector<SeatedServer>& seats, std::vector<const NodeView*> candidates,
                 Problems& problems) {
  const bool no_choice = seats.size() == candidates.size();
  absl::flat_hash_map<const NodeView*, const Server*> taken;
  for (const auto& [server, view] : seats) {
    if (view == nullptr) continue;
    if (const auto [first, is_new] = taken.try_emplace(view, server); !is_new) {
      problems.Error(server->id.position, server->name, " and ", first->second->name, " are both ",
                     view->name());
    }
  }
  std::erase_if(candidates, [&](const NodeView* view) { return taken.contains(view); });
  auto next = candidates.begin();
  for (auto& [server, view] : seats) {
    if (view != nullptr) continue;
    if (no_choice) {
      view = *next++;
    } else {
      problems.Error(server->id.position, server->name, " has the name, address or device IPs of ",
                     "no node that the job may use; give --hosts, one for each server");
    }
  }
}

void CheckDevice(const Server& server, const Device& device, const v1::AscendChip& chip,
                 Problems& problems) {
  const std::vector<std::string> ips = IpKeys(device);
  if (!ips.empty() && !chip.device_ip().empty() &&
      std::ranges::count(ips, KeyOf(chip.device_ip())) == 0) {
    problems.Error(device.ip.position, CardName(server, device), " has device IP ",
                   chip.device_ip(), ", not ", Quoted(*device.ip.value));
  }
  const auto& [id, position] = device.super_device_id;
  if (id && chip.has_super_device_id() && id != chip.super_device_id()) {
    problems.Error(position, CardName(server, device), " has super device id ",
                   chip.super_device_id(), ", not ", *id);
  }
}

void CheckServer(const Server& server, const NodeView& view, Problems& problems) {
  if (const auto& [ip, position] = server.host_ip; ip && !HasAddress(*view.node, *ip))
    problems.Error(position, server.name, " does not have the address ", *ip);
  const CardList cards = AscendCards(*view.topology);
  if (cards.empty()) return problems.Error(server.id.position, server.name, " has no Ascend cards");
  IndexList present;
  for (const v1::Card* card : cards) present.push_back(card->index());
  for (const Device& device : server.devices) {
    const auto card = std::ranges::find(cards, *device.id.value, &v1::Card::index);
    if (card != cards.end()) {
      CheckDevice(server, device, (*card)->ascend(), problems);
    } else {
      problems.Error(device.id.position, server.name, " has no card ", *device.id.value,
                     "; its physical ids are ", FormatIndexList(present));
    }
  }
}

// A table may split a super pod, but it cannot join two.
void CheckSuperPods(const ranktable::RankTable& table, const std::vector<SeatedServer>& seats,
                    Problems& problems) {
  absl::flat_hash_map<absl::string_view, std::pair<const NodeView*, uint32_t>> known;
  for (const auto& [server, view] : seats) {
    const CardList cards = AscendCards(*view->topology);
    if (!cards.empty() && cards[0]->ascend().has_super_pod_id())
      known[*server->id.value] = {view, cards[0]->ascend().super_pod_id()};
  }
  for (const ranktable::SuperPod& pod : table.super_pods) {
    const std::pair<const NodeView*, uint32_t>* first = nullptr;
    for (const auto& [id, position] : pod.servers) {
      const auto member = known.find(*id);
      if (member == known.end()) continue;
      if (first == nullptr) first = &member->second;
      if (const auto& [view, pod_id] = member->second; pod_id != first->second) {
        problems.Error(position, view->name(), " is in super pod ", pod_id, ", and ",
                       first->first->name(), " in ", first->second);
      }
    }
  }
}

}  // namespace

CardList AscendCards(const v1::Topology& topology) {
  CardList cards = OwnCards(topology);
  std::erase_if(cards, [](const v1::Card* card) { return card->vendor() != v1::VENDOR_ASCEND; });
  return cards;
}

bool HasAddress(const v1::Node& node, const std::string& address) {
  const auto matches = [key = KeyOf(address)](const v1::NetworkAddress& own) {
    return KeyOf(own.address()) == key;
  };
  return matches(node.info().preferred()) || std::ranges::any_of(node.info().addresses(), matches);
}

std::vector<SeatedServer> MatchTable(ranktable::RankTable& table,
                                     const std::vector<const NodeView*>& candidates,
                                     Problems& problems) {
  std::vector<SeatedServer> seats;
  for (const Server* server : ranktable::InRankOrder(table)) seats.push_back({server});
  Identify(seats, candidates);
  SeatTheRest(seats, candidates, problems);
  if (problems.errors.empty()) {
    for (const auto& [server, view] : seats) {
      table.servers[server - table.servers.data()].name = view->name();
      // Placement says why a node that is not ready cannot be used, and can wait for it.
      if (view->node->state() == v1::NODE_STATE_READY) CheckServer(*server, *view, problems);
    }
    CheckSuperPods(table, seats, problems);
  }
  problems.SortByPosition();
  return seats;
}

}  // namespace coord
