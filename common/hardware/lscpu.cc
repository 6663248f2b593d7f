#include "common/hardware/lscpu.h"

#include <re2/re2.h>

#include <map>
#include <set>

#include "absl/strings/match.h"
#include "absl/strings/numbers.h"
#include "absl/strings/str_replace.h"
#include "common/hardware/lines.h"
#include "common/text/display.h"
#include "common/text/index_list.h"

namespace coord {
namespace {

constexpr size_t kMaxCpus = 16384;

// A key in English, without spaces.
std::string PlainKey(absl::string_view key) {
  return absl::StrReplaceAll(absl::StrReplaceAll(key, {{" ", ""}, {"(s)", ""}}),
                             {{"架构", "architecture"},
                              {"型号名称", "modelname"},
                              {"在线cpu列表", "on-linecpulist"},
                              {"每个核的线程数", "threadpercore"},
                              {"节点", "node"}});
}

absl::StatusOr<IndexList> ReadCpus(const Line& line, absl::string_view text) {
  absl::StatusOr<IndexList> cpus = ParseIndexList(text);
  if (!cpus.ok()) return LineError(line, cpus.status().message());
  if (!cpus->empty() && cpus->back() >= kMaxCpus) {
    return LineError(line, absl::StrCat("CPU numbers end at ", kMaxCpus - 1));
  }
  return cpus;
}

class LscpuReader {
 public:
  absl::Status Read(const Line& line) {
    static constexpr LazyRE2 kNodeKey = {R"(numanode(\d+)cpu)"};
    const Field field = SplitField(line).value_or(Field());
    const std::string key = PlainKey(field.key);
    uint32_t id = 0;
    if (key == "architecture") {
      if (!topology_.architecture().empty()) return SecondHost(line);
      topology_.set_architecture(field.value);
    } else if (key == "modelname") {
      if (topology_.cpu_model().empty()) topology_.set_cpu_model(field.value);
    } else if (key == "on-linecpulist") {
      ASSIGN_OR_RETURN(online_, ReadCpus(line, field.value));
    } else if (key == "threadpercore") {
      one_thread_per_core_ = field.value == "1";
    } else if (key == "numanode") {
      if (!absl::SimpleAtoi(field.value, &node_count_)) return ForeignText({&line, 1}, "a count");
    } else if (RE2::FullMatch(key, *kNodeKey, &id)) {
      RETURN_IF_ERROR(ReadNode(line, id, field.value));
    } else {
      // These come after the NUMA lines, so they show that a kernel without NUMA printed none.
      past_numa_ |= absl::StartsWith(key, "vulnerabilit");
      return absl::OkStatus();
    }
    last_ = &line;
    return absl::OkStatus();
  }

  absl::StatusOr<v1::Topology> Finish(Lines all) {
    if (online_.empty() && nodes_.empty() && node_count_ == 0 && topology_.architecture().empty()) {
      return ForeignText(all, "the output of `lscpu`");
    }
    if (nodes_.empty() && !past_numa_) {
      return LineError(all.back(), "lscpu's output ends before the CPUs of its NUMA nodes");
    }
    if (nodes_.size() != node_count_) {
      return LineError(
          *last_, absl::StrCat("lscpu's output is cut short: it lists ",
                               Count(nodes_.size(), "NUMA node"), " but counts ", node_count_));
    }
    for (const uint32_t cpu : online_) {
      if (nodes_.empty() || placed_.contains(cpu)) continue;
      return LineError(*last_, absl::StrCat("lscpu's output is cut short: CPU ", cpu,
                                            " is online but in no NUMA node"));
    }
    if (online_.empty()) online_.assign(placed_.begin(), placed_.end());
    topology_.set_allowed_cpus(FormatIndexList(online_));
    for (const auto& [id, cpus] : nodes_) {
      v1::NumaNode& node = *topology_.add_numa();
      node.set_id(id);
      node.set_cpus(cpus);
    }
    if (one_thread_per_core_) {
      for (const uint32_t cpu : online_) topology_.add_cores(absl::StrCat(cpu));
    }
    return topology_;
  }

 private:
  static absl::Status SecondHost(const Line& line) {
    return LineError(line, "a second lscpu output begins here; give one host's");
  }

  absl::Status ReadNode(const Line& line, uint32_t id, absl::string_view list) {
    ASSIGN_OR_RETURN(const IndexList cpus, ReadCpus(line, list));
    if (!nodes_.emplace(id, FormatIndexList(cpus)).second) return SecondHost(line);
    for (const uint32_t cpu : cpus) {
      if (placed_.insert(cpu).second) continue;
      return LineError(line, absl::StrCat("CPU ", cpu, " is in two NUMA nodes"));
    }
    return absl::OkStatus();
  }

  v1::Topology topology_;
  IndexList online_;
  std::map<uint32_t, std::string> nodes_;
  std::set<uint32_t> placed_;
  size_t node_count_ = 0;
  bool one_thread_per_core_ = false;
  bool past_numa_ = false;
  const Line* last_ = nullptr;
};

}  // namespace

absl::StatusOr<v1::Topology> ParseLscpu(absl::string_view text) {
  ASSIGN_OR_RETURN(const std::vector<Line> lines, CleanLines(text));
  LscpuReader reader;
  for (const Line& line : lines) RETURN_IF_ERROR(reader.Read(line));
  return reader.Finish(lines);
}

}  // namespace coord
