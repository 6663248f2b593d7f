#include "coordctl/report/host_groups.h"

#include <google/protobuf/util/message_differencer.h>

#include <algorithm>
#include <functional>
#include <map>

#include "absl/container/flat_hash_map.h"
#include "absl/strings/str_join.h"
#include "common/text/display.h"
#include "common/text/host_list.h"
#include "common/text/index_list.h"
#include "coordctl/report/links.h"

namespace coord {
namespace {

using google::protobuf::FieldDescriptor;
using google::protobuf::Message;
using google::protobuf::util::MessageDifferencer;

// By reflection, so that a field added to the model cannot be missed.
void MakePrintable(Message& message) {
  const google::protobuf::Reflection& access = *message.GetReflection();
  std::vector<const FieldDescriptor*> fields;
  access.ListFields(message, &fields);
  for (const FieldDescriptor* field : fields) {
    const bool text = field->cpp_type() == FieldDescriptor::CPPTYPE_STRING;
    if (!text && field->cpp_type() != FieldDescriptor::CPPTYPE_MESSAGE) continue;
    if (field->is_repeated()) {
      for (int i = 0; i < access.FieldSize(message, field); ++i) {
        if (text) {
          access.SetRepeatedString(&message, field, i,
                                   Printable(access.GetRepeatedString(message, field, i)));
        } else {
          MakePrintable(*access.MutableRepeatedMessage(&message, field, i));
        }
      }
    } else if (text) {
      access.SetString(&message, field, Printable(access.GetString(message, field)));
    } else {
      MakePrintable(*access.MutableMessage(&message, field));
    }
  }
}

template <typename M>
void MoveFields(M& from, M& to, std::initializer_list<int> numbers) {
  std::vector<const FieldDescriptor*> fields;
  for (int number : numbers) fields.push_back(M::descriptor()->FindFieldByNumber(number));
  M::GetReflection()->SwapFields(&from, &to, fields);
}

// Takes out of `host` whatever differs between hosts that were built alike.
v1::Topology TakeParticulars(v1::Topology& host) {
  using v1::AscendChip, v1::Card, v1::Topology;
  Topology own;
  MoveFields(
      host, own,
      {Topology::kNameFieldNumber, Topology::kLabelsFieldNumber, Topology::kProblemsFieldNumber,
       Topology::kHealthFieldNumber, Topology::kExcludedFieldNumber});
  for (v1::NumaNode& node : *host.mutable_numa()) {
    MoveFields(node, *own.add_numa(), {v1::NumaNode::kMemoryBytesFieldNumber});
  }
  for (Card& card : *host.mutable_cards()) {
    Card& own_card = *own.add_cards();
    MoveFields(card, own_card,
               {Card::kUuidFieldNumber, Card::kSerialFieldNumber, Card::kUnusableFieldNumber,
                Card::kHealthFieldNumber, Card::kProcessesFieldNumber, Card::kHolderFieldNumber,
                Card::kWithheldFieldNumber, Card::kMemoryUsedBytesFieldNumber,
                Card::kExcludedFieldNumber});
    if (!card.has_ascend()) continue;
    MoveFields(*card.mutable_ascend(), *own_card.mutable_ascend(),
               {AscendChip::kDeviceIpFieldNumber, AscendChip::kSuperPodIdFieldNumber,
                AscendChip::kSuperDeviceIdFieldNumber});
  }
  return own;
}

// The kernel reserves a little more memory on one host than on the next; a lost module is far more.
bool SimilarMemory(const v1::NumaNode& a, const v1::NumaNode& b) {
  const auto [less, more] = std::minmax({a.memory_bytes(), b.memory_bytes()});
  return more - less <= more / 50;
}

std::string Memory(const v1::NumaNode& node) {
  return node.has_memory_bytes() ? FormatBytes(node.memory_bytes()) : "unknown memory";
}

// "other bus_id, numa", or nothing if the two are equal.
std::string OtherFields(const Message& a, const Message& b) {
  if (MessageDifferencer::Equals(a, b)) return "";
  std::vector<std::string> names;
  for (int i = 0; i < a.GetDescriptor()->field_count(); ++i) {
    const FieldDescriptor* field = a.GetDescriptor()->field(i);
    MessageDifferencer differencer;
    for (int other = 0; other < a.GetDescriptor()->field_count(); ++other) {
      if (other != i) differencer.IgnoreField(a.GetDescriptor()->field(other));
    }
    if (!differencer.Compare(a, b)) names.emplace_back(field->name());
  }
  return names.empty() ? "" : absl::StrCat("other ", absl::StrJoin(names, ", "));
}

// Pairs devices up by `key`, and lists the keys under each way of differing.
template <typename Device, typename KeyOf>
auto DeviceChanges(const google::protobuf::RepeatedPtrField<Device>& odd,
                   const google::protobuf::RepeatedPtrField<Device>& usual, KeyOf key) {
  using Key = std::decay_t<std::invoke_result_t<KeyOf, Device>>;
  std::map<Key, std::pair<const Device*, const Device*>> pairs;
  for (const Device& device : odd) pairs[std::invoke(key, device)].first = &device;
  for (const Device& device : usual) pairs[std::invoke(key, device)].second = &device;
  std::map<std::string, std::vector<Key>> changes;
  for (const auto& [id, pair] : pairs) {
    const std::string change = pair.first == nullptr    ? "missing"
                               : pair.second == nullptr ? "extra"
                                                        : OtherFields(*pair.first, *pair.second);
    if (!change.empty()) changes[change].push_back(id);
  }
  return changes;
}

std::string DescribeLink(const v1::Link& link) {
  std::string text = link.type() == v1::LINK_TYPE_UNKNOWN ? "unknown" : LinkLabel(link);
  if (link.switched()) text += " switched";
  if (link.has_megabytes_per_second()) {
    absl::StrAppend(&text, " at ", link.megabytes_per_second() / 1000.0, " GB/s");
  }
  return text;
}

// Only between cards that both hosts have: a missing card's links go without saying.
std::map<std::string, std::vector<std::string>> LinkChanges(const v1::Topology& odd,
                                                            const v1::Topology& usual) {
  if (odd.cards_size() > kMostCardsWithLinks) return {};
  std::vector<uint32_t> shared;
  for (const v1::Card& card : odd.cards()) {
    if (std::ranges::count(usual.cards(), card.index(), &v1::Card::index) > 0) {
      shared.push_back(card.index());
    }
  }
  const LinkIndex odd_links(odd);
  const LinkIndex usual_links(usual);
  std::map<std::string, std::vector<std::string>> changes;
  for (uint32_t a : shared) {
    for (uint32_t b : shared) {
      if (a >= b) continue;
      const std::string is = DescribeLink(odd_links.Between(a, b));
      const std::string was = DescribeLink(usual_links.Between(a, b));
      if (is != was) changes[absl::StrCat(is, ", not ", was)].push_back(absl::StrCat(a, "-", b));
    }
  }
  return changes;
}

v1::Topology WithoutDevices(v1::Topology host) {
  host.clear_cards();
  host.clear_links();
  host.clear_nics();
  return host;
}

std::vector<std::string> Differences(const HostGroup& odd_group, const HostGroup& usual_group) {
  const v1::Topology& odd = odd_group.hardware;
  const v1::Topology& usual = usual_group.hardware;
  std::vector<std::string> lines;
  for (const auto& [change, cards] : DeviceChanges(odd.cards(), usual.cards(), &v1::Card::index)) {
    lines.push_back(absl::StrCat(CardList(cards), ": ", change));
  }
  for (const auto& [change, pairs] : LinkChanges(odd, usual)) {
    lines.push_back(
        absl::StrCat(pairs.size() == 1 ? "link " : "links ", JoinSome(pairs), ": ", change));
  }
  for (const auto& [change, nics] : DeviceChanges(odd.nics(), usual.nics(), &v1::Nic::name)) {
    lines.push_back(absl::StrCat("NIC ", JoinSome(nics), ": ", change));
  }
  if (const std::string change = OtherFields(WithoutDevices(odd), WithoutDevices(usual));
      !change.empty()) {
    lines.push_back(absl::StrCat("host: ", change));
  }
  for (int i = 0; odd.numa_size() == usual.numa_size() && i < odd.numa_size(); ++i) {
    const v1::NumaNode& is = odd_group.hosts[0].numa(i);
    const v1::NumaNode& was = usual_group.hosts[0].numa(i);
    if (SimilarMemory(is, was)) continue;
    lines.push_back(
        absl::StrCat("NUMA ", odd.numa(i).id(), ": ", Memory(is), ", not ", Memory(was)));
  }
  if (lines.empty()) lines.emplace_back("details of the links or NICs: compare with -o json");
  return lines;
}

// Many hosts that are alike are a second kind of server, not a fault.
bool IsRare(size_t hosts, size_t usual_hosts) {
  return hosts < usual_hosts && hosts <= std::max<size_t>(2, usual_hosts / 10);
}

std::string CardModel(const v1::Topology& host) {
  for (const v1::Card& card : host.cards()) {
    if (!card.model().empty()) return card.model();
  }
  return "";
}

}  // namespace

std::vector<HostGroup> GroupHosts(const v1::ClusterTopology& cluster) {
  std::vector<const v1::Topology*> sorted;
  for (const v1::Topology& host : cluster.nodes()) sorted.push_back(&host);
  std::ranges::stable_sort(sorted, NaturalOrder(), &v1::Topology::name);

  std::vector<HostGroup> groups;
  absl::flat_hash_map<std::string, std::vector<size_t>> groups_by_hardware;
  for (const v1::Topology* host : sorted) {
    v1::Topology hardware = *host;
    MakePrintable(hardware);
    std::stable_sort(hardware.mutable_cards()->pointer_begin(),
                     hardware.mutable_cards()->pointer_end(),
                     [](const v1::Card* a, const v1::Card* b) { return a->index() < b->index(); });
    v1::Topology own = TakeParticulars(hardware);
    std::vector<size_t>& candidates = groups_by_hardware[hardware.SerializeAsString()];
    auto match = std::ranges::find_if(candidates, [&](size_t group) {
      return std::ranges::equal(groups[group].hosts[0].numa(), own.numa(), SimilarMemory);
    });
    if (match == candidates.end()) {
      match = candidates.insert(match, groups.size());
      groups.push_back({.hardware = std::move(hardware)});
    }
    groups[*match].hosts.push_back(std::move(own));
  }
  std::ranges::stable_sort(groups, std::greater(),
                           [](const HostGroup& group) { return group.hosts.size(); });

  absl::flat_hash_map<std::string, size_t> largest_by_model;
  for (size_t i = 0; i < groups.size(); ++i) {
    HostGroup& group = groups[i];
    const size_t usual = largest_by_model.try_emplace(CardModel(group.hardware), i).first->second;
    if (!IsRare(group.hosts.size(), groups[usual].hosts.size())) continue;
    group.usual = usual;
    group.differences = Differences(group, groups[usual]);
  }
  return groups;
}

std::string CardList(std::vector<uint32_t> indexes) {
  std::ranges::sort(indexes);
  indexes.erase(std::unique(indexes.begin(), indexes.end()), indexes.end());
  return absl::StrCat(indexes.size() == 1 ? "card " : "cards ", FormatIndexList(indexes));
}

}  // namespace coord
