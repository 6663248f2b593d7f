// Joins npu-smi's outputs, each of which names chips in an id space of its own.
#include <algorithm>
#include <map>
#include <optional>
#include <set>

#include "common/hardware/identity.h"
#include "common/hardware/npu_smi.h"
#include "common/text/display.h"

namespace coord {
namespace {

using Chips = std::vector<v1::Card>;

std::string Name(const v1::AscendChip& chip) {
  if (!chip.has_card_id()) return absl::StrCat("physical id ", chip.physical_id());
  return absl::StrCat("NPU ", chip.card_id(),
                      chip.has_chip_id() ? absl::StrCat(" chip ", chip.chip_id()) : "");
}

bool Names(const v1::AscendChip& name, const v1::AscendChip& chip) {
  if (name.has_card_id() && chip.has_card_id()) {
    return name.card_id() == chip.card_id() &&
           (!name.has_chip_id() || !chip.has_chip_id() || name.chip_id() == chip.chip_id());
  }
  // Where the physical id is not printed, it follows from the place on the board.
  const auto physical = [](const v1::AscendChip& ids) {
    return ids.has_physical_id() ? ids.physical_id() : ids.card_id() * 2 + ids.chip_id();
  };
  return physical(name) == physical(chip);
}

absl::Status Contradiction(const NpuSmiOutput& output, const NpuSmiOutput& first,
                           absl::string_view how) {
  return absl::InvalidArgumentError(absl::StrCat(output.where, " contradicts ", first.where, ": ",
                                                 how, "; give whole outputs of one host"));
}

bool ListsEveryChip(const NpuSmiOutput& output) { return output.kind <= NpuSmiOutput::kTopo; }

class Combiner {
 public:
  explicit Combiner(const NpuSmiOutput& first) : first_(first) {}

  absl::Status Add(const NpuSmiOutput& output) {
    topology_.mutable_problems()->MergeFrom(output.topology.problems());
    if (output.kind == NpuSmiOutput::kDevices && !chips_.empty()) return AddDeviceFiles(output);
    std::map<uint32_t, std::vector<size_t>> named;  // Positions, by the output's card index.
    std::set<size_t> seen;
    for (const v1::Card& card : output.topology.cards()) {
      ASSIGN_OR_RETURN(named[card.index()], Absorb(card, output));
      for (const size_t position : named[card.index()]) {
        if (seen.insert(position).second) continue;
        return absl::InvalidArgumentError(
            absl::StrCat(output.where, ": ", Name(card.ascend()), " is listed twice"));
      }
    }
    for (size_t i = 0; ListsEveryChip(output) && i < chips_.size(); ++i) {
      if (seen.contains(i)) continue;
      return Contradiction(output, first_, absl::StrCat("it lacks ", Name(chips_[i].ascend())));
    }
    for (const v1::Link& link : output.topology.links()) {
      for (const size_t a : named[link.a()]) {
        for (const size_t b : named[link.b()]) {
          if (links_.emplace(std::minmax(a, b), link.type()).first->second == link.type()) continue;
          return Contradiction(output, first_, "the links differ");
        }
      }
    }
    if (topology_.nics().empty()) *topology_.mutable_nics() = output.topology.nics();
    return absl::OkStatus();
  }

  v1::Topology Finish() {
    if (first_.kind == NpuSmiOutput::kBoard || first_.kind == NpuSmiOutput::kSuperPod) {
      topology_.add_problems(absl::StrCat(
          first_.where, ": this describes single cards; add `npu-smi info` for the whole host"));
    }
    AssignIndexes();
    for (const v1::Card& chip : chips_) *topology_.add_cards() = chip;
    for (const auto& [ends, type] : links_) {
      AddLink(chips_[ends.first].index(), chips_[ends.second].index(), type, topology_);
    }
    return topology_;
  }

 private:
  // Gives the positions of the chips that `card` describes.
  absl::StatusOr<std::vector<size_t>> Absorb(const v1::Card& card, const NpuSmiOutput& output) {
    std::vector<size_t> positions;
    for (size_t i = 0; i < chips_.size(); ++i) {
      if (!Names(card.ascend(), chips_[i].ascend())) continue;
      positions.push_back(i);
      absl::Status same = FillIn(chips_[i], card);
      if (!card.cpus().empty() && card.cpus() != chips_[i].cpus()) {
        same = absl::InvalidArgumentError(
            absl::StrCat("its CPUs are both ", chips_[i].cpus(), " and ", card.cpus()));
      }
      if (!same.ok()) {
        return Contradiction(output, first_,
                             absl::StrCat(Name(card.ascend()), ": ", same.message()));
      }
    }
    if (!positions.empty()) return positions;
    if (&output != &first_ && ListsEveryChip(first_)) {
      return Contradiction(output, first_, absl::StrCat("only it has ", Name(card.ascend())));
    }
    if (chips_.size() == kMaxCards) {
      return absl::InvalidArgumentError(absl::StrCat(output.where, ": over ", kMaxCards, " chips"));
    }
    chips_.push_back(card);
    return std::vector{chips_.size() - 1};
  }

  // Positions in the order of logical ids, which is that of physical ids too.
  std::vector<size_t> DriverOrder() const {
    std::vector<size_t> order(chips_.size());
    for (size_t i = 0; i < order.size(); ++i) order[i] = i;
    std::ranges::sort(order, {}, [&](size_t i) {
      const v1::AscendChip& chip = chips_[i].ascend();
      return std::tuple(chip.physical_id(), chip.logical_id(), chip.card_id(), chip.chip_id());
    });
    return order;
  }

  absl::Status AddDeviceFiles(const NpuSmiOutput& output) {
    if (first_.kind == NpuSmiOutput::kBoard || first_.kind == NpuSmiOutput::kSuperPod) {
      return absl::OkStatus();
    }
    const auto& files = output.topology.cards();
    if (static_cast<size_t>(files.size()) != chips_.size()) {
      return Contradiction(
          output, first_,
          absl::StrCat(Count(files.size(), "device file"), " for ", Count(chips_.size(), "chip")));
    }
    int next = 0;
    for (const size_t i : DriverOrder()) {
      if (const absl::Status same = FillIn(chips_[i], files[next++]); !same.ok()) {
        return Contradiction(output, first_,
                             absl::StrCat(Name(chips_[i].ascend()), ": ", same.message()));
      }
    }
    return absl::OkStatus();
  }

  // Uses the first id space in which every chip has a number of its own.
  void AssignIndexes() {
    using Id = std::optional<uint32_t>;
    for (v1::Card& card : chips_) {
      v1::AscendChip& chip = *card.mutable_ascend();
      const bool one_chip_boards =
          chip.family() == v1::ASCEND_FAMILY_910A || chip.family() == v1::ASCEND_FAMILY_910B;
      if (one_chip_boards && !chip.has_physical_id()) chip.set_physical_id(chip.card_id());
    }
    Id (*const spaces[])(const v1::AscendChip&) = {
        [](const v1::AscendChip& c) { return c.has_physical_id() ? Id(c.physical_id()) : Id(); },
        [](const v1::AscendChip& c) { return c.has_logical_id() ? Id(c.logical_id()) : Id(); },
        [](const v1::AscendChip& c) { return c.has_card_id() ? Id(c.card_id()) : Id(); }};
    for (const auto id_of : spaces) {
      std::set<Id> ids;
      for (const v1::Card& card : chips_) ids.insert(id_of(card.ascend()));
      if (ids.size() < chips_.size() || ids.contains(Id())) continue;
      for (v1::Card& card : chips_) card.set_index(*id_of(card.ascend()));
      return;
    }
    uint32_t index = 0;
    for (const size_t i : DriverOrder()) chips_[i].set_index(index++);
  }

  const NpuSmiOutput& first_;
  Chips chips_;
  std::map<std::pair<size_t, size_t>, v1::LinkType> links_;  // By positions in chips_.
  v1::Topology topology_;
};

}  // namespace

absl::StatusOr<v1::Topology> CombineNpuSmi(std::vector<NpuSmiOutput> outputs) {
  if (outputs.empty()) return v1::Topology();
  std::ranges::stable_sort(outputs, {}, &NpuSmiOutput::kind);
  Combiner combiner(outputs.front());
  for (const NpuSmiOutput& output : outputs) RETURN_IF_ERROR(combiner.Add(output));
  return combiner.Finish();
}

}  // namespace coord
