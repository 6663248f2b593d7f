#include "coordctl/request/hosts.h"

#include <re2/re2.h>

#include <algorithm>
#include <utility>

#include "absl/container/flat_hash_map.h"
#include "absl/container/flat_hash_set.h"
#include "absl/strings/match.h"
#include "absl/strings/str_split.h"
#include "common/flags/values.h"
#include "common/hardware/lines.h"
#include "common/job/conventions.h"
#include "common/os/file.h"
#include "common/text/display.h"
#include "common/text/host_list.h"

namespace coord::cli {
namespace {

constexpr size_t kLargestHostFile = 16 * kMiB;

// Splits at the commas and spaces that are outside brackets.
std::vector<std::string> Items(std::string text) {
  static constexpr LazyRE2 kLooseSign = {R"(\s*([:=])\s*)"};
  static constexpr LazyRE2 kItem = {R"(((?:[^,\s\[]|\[[^\]]*\]?)+))"};
  RE2::GlobalReplace(&text, *kLooseSign, R"(\1)");
  std::vector<std::string> items;
  re2::StringPiece rest(text);
  for (std::string item; RE2::FindAndConsume(&rest, *kItem, &item);) items.push_back(item);
  return items;
}

class HostTable {
 public:
  explicit HostTable(bool repeats_are_slots) : repeats_are_slots_(repeats_are_slots) {}

  // `item` is hosts, and perhaps ":COUNT". `slots` is 0 unless it was given in another way.
  absl::Status Add(absl::string_view item, uint32_t slots) {
    const std::vector<absl::string_view> parts = absl::StrSplit(item, absl::MaxSplits(':', 1));
    if (absl::StrContains(parts[0], '@')) {
      return absl::InvalidArgumentError(absl::StrCat(
          Quoted(item), " names a user; set User in your ssh config, or use --ssh-command"));
    }
    if (parts[0].find_first_not_of("0123456789") == absl::string_view::npos) {
      return absl::InvalidArgumentError(
          absl::StrCat(Quoted(item), " is not a host; write NAME, or NAME:SLOTS"));
    }
    if (parts.size() > 1) {
      if (slots > 0) return absl::InvalidArgumentError("the slots are given twice");
      RETURN_IF_ERROR(WithContext(ParseCount(parts[1]).status(), Quoted(item)));
      slots = *ParseCount(parts[1]);
    }
    ASSIGN_OR_RETURN(const std::vector<std::string> names, ParseHostList(parts[0]));
    for (const std::string& name : names) RETURN_IF_ERROR(AddOne(name, slots));
    return absl::OkStatus();
  }

  absl::Status MoveInto(v1::JobSpec& spec) {
    if (names_.empty()) return absl::InvalidArgumentError("no host is listed");
    spec.clear_hosts();
    spec.clear_pins();
    for (std::string& name : names_) {
      if (counted_ || repeated_) spec.add_pins()->set_ranks(slots_[name]);
      spec.add_hosts(std::move(name));
    }
    return absl::OkStatus();
  }

 private:
  absl::Status AddOne(const std::string& name, uint32_t slots) {
    if (names_.empty()) counted_ = slots > 0;
    // The other launchers disagree on what the one without would get.
    if (counted_ != (slots > 0)) {
      return absl::InvalidArgumentError(
          absl::StrCat(counted_ ? names_[0] : name, " has a number of slots, and ",
                       counted_ ? name : names_[0], " has none; give one to every host"));
    }
    uint32_t& total = slots_[name];
    if (total == 0) names_.push_back(name);
    if (total > 0 && !counted_ && !repeats_are_slots_)
      return absl::InvalidArgumentError(absl::StrCat(name, " is listed twice"));
    repeated_ = repeated_ || total > 0;
    if (std::max(slots, 1U) > kMaxRanksPerNode - total) {
      return absl::InvalidArgumentError(
          absl::StrCat(name, " has more than the limit of ", kMaxRanksPerNode, " slots"));
    }
    total += std::max(slots, 1U);
    if (names_.size() <= kMaxHosts && ++mentions_ <= kMaxRanks) return absl::OkStatus();
    return absl::InvalidArgumentError(
        absl::StrCat("more than ", kMaxHosts, " hosts or ", kMaxRanks, " slots"));
  }

  const bool repeats_are_slots_;
  std::vector<std::string> names_;
  absl::flat_hash_map<std::string, uint32_t> slots_;
  size_t mentions_ = 0;
  bool counted_ = false;
  bool repeated_ = false;
};

absl::Status AddLine(const std::string& line, HostTable& table) {
  std::vector<std::string> hosts;
  uint32_t slots = 0;
  uint32_t most_slots = 0;
  for (const std::string& item : Items(line)) {
    const std::optional<Field> field = SplitField({.text = item}, '=');
    if (!field) {
      hosts.push_back(item);
      continue;
    }
    const bool is_limit = field->key == "max_slots" || field->key == "max-slots";
    if (!is_limit && field->key != "slots") {
      return absl::InvalidArgumentError(
          absl::StrCat(Quoted(item), " is not supported; write NAME slots=N, or NAME:N"));
    }
    const absl::StatusOr<uint32_t> count = ParseCount(field->value);
    RETURN_IF_ERROR(WithContext(count.status(), field->key));
    (is_limit ? most_slots : slots) = *count;
  }
  if (slots == 0) slots = most_slots;
  // Two words may be an address and its name, or a prompt that was pasted along.
  if (hosts.empty() ? slots > 0 : hosts.size() > 1 && !absl::StrContains(line, ',')) {
    return absl::InvalidArgumentError(
        absl::StrCat(Quoted(line), " is not NAME, NAME:N or NAME slots=N"));
  }
  for (const std::string& item : hosts) RETURN_IF_ERROR(table.Add(item, slots));
  return absl::OkStatus();
}

void KeepFirstHosts(int count, v1::JobSpec& spec) {
  if (count >= spec.hosts_size()) return;
  spec.mutable_pins()->DeleteSubrange(count, spec.hosts_size() - count);
  spec.mutable_hosts()->DeleteSubrange(count, spec.hosts_size() - count);
}

absl::Status CheckSlots(const v1::JobSpec& spec, int host, uint32_t ranks) {
  if (spec.pins(host).ranks() >= ranks) return absl::OkStatus();
  return absl::InvalidArgumentError(absl::StrCat(spec.hosts(host), " would run ", ranks,
                                                 " ranks, and it has ",
                                                 Count(spec.pins(host).ranks(), "slot")));
}

// Whether each host has its share of the ranks, and some are left over.
bool IsUneven(const v1::JobSpec& spec) {
  return spec.ranks_per_node() == 0 && std::cmp_equal(spec.nodes(), spec.hosts_size()) &&
         spec.ranks() > spec.nodes() && spec.ranks() % spec.nodes() > 0;
}

// The ranks that are left over go to the first hosts with a slot to spare, one to each.
absl::Status SpreadOverSlots(v1::JobSpec& spec) {
  const uint32_t each = spec.ranks() / spec.nodes();
  uint32_t left = spec.ranks() % spec.nodes();
  for (int i = 0; i < spec.pins_size(); ++i) {
    RETURN_IF_ERROR(CheckSlots(spec, i, each));
    const uint32_t extra = left > 0 && spec.pins(i).ranks() > each ? 1 : 0;
    spec.mutable_pins(i)->set_ranks(each + extra);
    left -= extra;
  }
  if (left > 0) {
    return absl::InvalidArgumentError(
        absl::StrCat(spec.ranks(), " ranks do not spread evenly over the slots of ", spec.nodes(),
                     " hosts; give the hosts more slots, or leave out --nodes"));
  }
  spec.clear_ranks();
  return absl::OkStatus();
}

// Placement deals out an even job by itself, so the slots are only limits.
absl::Status CheckAndDropSlots(v1::JobSpec& spec) {
  const uint32_t each =
      spec.ranks_per_node() > 0 ? spec.ranks_per_node() : (spec.ranks() - 1) / spec.nodes() + 1;
  if (spec.nodes() == 0 && spec.ranks() > 0)
    KeepFirstHosts(static_cast<int>(std::min((spec.ranks() - 1) / each + 1, kMaxRanks)), spec);
  for (int i = 0; i < spec.pins_size(); ++i) RETURN_IF_ERROR(CheckSlots(spec, i, each));
  spec.clear_pins();
  return absl::OkStatus();
}

}  // namespace

void DeclareHosts(Flags& flags, v1::JobSpec& spec) {
  flags.Add("--hosts", "LIST", "These nodes, in this order: a,b or gpu[01-16]; a:4,b:2 gives slots",
            [&spec](const std::string& text) { return SetHostList(text, spec); });
  flags.Add("--hostfile", "FILE", "The same, from a host file of Open MPI, MPICH or DeepSpeed",
            [&spec, &flags](const std::string& path) -> absl::Status {
              if (flags.Given("hosts") && flags.Given("hostfile"))
                return absl::InvalidArgumentError("it cannot go with --hosts");
              ASSIGN_OR_RETURN(const std::string text, ReadFile(path, kLargestHostFile));
              return WithContext(SetHostFile(text, spec), path);
            });
}

absl::Status SetHostList(absl::string_view text, v1::JobSpec& spec) {
  HostTable table(/*repeats_are_slots=*/false);
  for (const std::string& item : Items(std::string(text))) RETURN_IF_ERROR(table.Add(item, 0));
  return table.MoveInto(spec);
}

absl::Status SetHostFile(absl::string_view text, v1::JobSpec& spec) {
  ASSIGN_OR_RETURN(const std::vector<Line> lines, CleanLines(text));
  HostTable table(/*repeats_are_slots=*/true);
  for (const Line& line : lines) {
    const absl::Status added = AddLine(line.text.substr(0, line.text.find('#')), table);
    if (!added.ok()) return LineError(line, added.message());
  }
  return table.MoveInto(spec);
}

void RemoveExcludedHosts(v1::JobSpec& spec) {
  const absl::flat_hash_set<std::string> excluded(spec.exclude().begin(), spec.exclude().end());
  const v1::JobSpec before = spec;
  spec.clear_hosts();
  spec.clear_pins();
  for (int i = 0; i < before.hosts_size(); ++i) {
    if (excluded.contains(before.hosts(i))) continue;
    spec.add_hosts(before.hosts(i));
    if (!before.pins().empty()) *spec.add_pins() = before.pins(i);
  }
}

absl::Status FitToSlots(v1::JobSpec& spec) {
  if (spec.pins().empty()) return absl::OkStatus();
  RemoveExcludedHosts(spec);
  if (spec.hosts().empty()) return absl::InvalidArgumentError("every host is excluded");
  if (spec.nodes() > 0) KeepFirstHosts(static_cast<int>(std::min(spec.nodes(), kMaxRanks)), spec);
  if (IsUneven(spec)) return SpreadOverSlots(spec);
  if (spec.ranks_per_node() > 0 || (spec.nodes() > 0 && spec.ranks() > 0))
    return CheckAndDropSlots(spec);
  uint32_t left = spec.ranks();
  for (int i = 0; left > 0; ++i) {
    if (i == spec.pins_size()) {
      return absl::InvalidArgumentError(
          absl::StrCat(spec.ranks(), " ranks are more than the hosts' ",
                       Count(spec.ranks() - left, "slot"), "; add hosts, or give them more slots"));
    }
    spec.mutable_pins(i)->set_ranks(std::min(left, spec.pins(i).ranks()));
    left -= spec.pins(i).ranks();
    if (left == 0) KeepFirstHosts(i + 1, spec);
  }
  spec.clear_ranks();
  return absl::OkStatus();
}

}  // namespace coord::cli
