// Ascend hosts without DCMI's library.
#include <sys/wait.h>

#include <csignal>
#include <optional>

#include "absl/strings/match.h"
#include "absl/strings/str_join.h"
#include "absl/strings/str_split.h"
#include "agent/discovery/installed.h"
#include "agent/discovery/protocol.h"
#include "agent/discovery/worker/driver.h"
#include "common/hardware/hccn.h"
#include "common/hardware/identity.h"
#include "common/hardware/npu_smi.h"
#include "common/os/file.h"
#include "common/os/parent.h"
#include "common/os/process.h"

namespace coord::discovery {
namespace {

// What a tool prints, whether it succeeds or not. Unlike Spawn's children it stays in the worker's
// process group, dies with the worker, and holds its socket: see WorkerProcess::Gone.
absl::StatusOr<std::string> RunTool(const std::string& path, absl::string_view arguments) {
  const std::vector<std::string> words = absl::StrSplit(absl::StrCat("tool ", arguments), ' ');
  std::vector<char*> argv = ExecArray(words);
  argv[0] = const_cast<char*>(path.c_str());
  ASSIGN_OR_RETURN(Pipe output, MakePipe());
  const pid_t worker = getpid();
  const pid_t pid = fork();
  if (pid < 0) return ErrnoError(absl::StrCat("cannot start ", path));
  if (pid == 0) {
    SignalWhenOrphaned(worker, SIGKILL);
    dup2(output.write.get(), STDOUT_FILENO);
    dup2(output.write.get(), STDERR_FILENO);
    execv(path.c_str(), argv.data());
    _exit(127);
  }
  output.write.Close();
  absl::StatusOr<std::string> text = ReadAll(output.read.get(), kMiB);
  output.read.Close();
  int end = 0;
  TEMP_FAILURE_RETRY(waitpid(pid, &end, 0));
  if (text.ok() && WIFSIGNALED(end)) {
    return absl::UnavailableError(absl::StrCat("the call crashed: ", strsignal(WTERMSIG(end))));
  }
  return text;
}

std::string ChipFlags(const v1::Card& card) {
  return absl::StrCat(" -i ", card.ascend().card_id(), " -c ", card.ascend().chip_id());
}

const v1::Card* FindChip(const v1::Card& card, const v1::Topology& topology) {
  for (const v1::Card& other : topology.cards()) {
    if (ChipFlags(other) == ChipFlags(card)) return &other;
  }
  return nullptr;
}

class NpuSmiDriver : public Driver {
 public:
  NpuSmiDriver(std::string npu_smi, std::string hccn_tool, FaultTable faults)
      : npu_smi_(std::move(npu_smi)),
        hccn_tool_(std::move(hccn_tool)),
        faults_(std::move(faults)) {}

  const char* name() const override { return kNpuSmi; }

  absl::Status List(v1::Topology& all) override {
    ASSIGN_OR_RETURN(map_, Run("info -m"));
    // The device files give the physical ids, unless a privileged container shows more of them.
    std::vector<NpuSmiOutput> outputs = map_;
    const std::string files = absl::StrJoin(ListDirectory("/dev").value_or(Names()), "\n");
    if (const auto listing = ParseNpuSmi("/dev", files); listing.ok()) {
      outputs.push_back(listing->front());
    }
    absl::StatusOr<v1::Topology> chips = CombineNpuSmi(outputs);
    if (chips.ok()) map_ = outputs;
    ASSIGN_OR_RETURN(all, chips.ok() ? chips : CombineNpuSmi(map_));
    return absl::OkStatus();
  }

  absl::Status Survey() override {
    survey_.Clear();
    ASSIGN_OR_RETURN(const std::string text, RunTool(npu_smi_, "info"));
    ASSIGN_OR_RETURN(const std::vector<NpuSmiOutput> outputs, ParseNpuSmi(kNpuSmi, text));
    survey_ = outputs[0].topology;
    // Old releases print no process table.
    survey_has_processes_ = absl::StrContains(text, "Process id") && survey_.problems().empty();
    return absl::OkStatus();
  }

  absl::Status Describe(v1::Card& card) override {
    ASSIGN_OR_RETURN(const auto board, Run("info -t board" + ChipFlags(card)));
    AddFacts(board[0].topology, card);
    v1::AscendChip& chip = *card.mutable_ascend();
    const v1::AscendFamily family = chip.family();
    if (family == v1::ASCEND_FAMILY_310 || family == v1::ASCEND_FAMILY_310P)
      return absl::OkStatus();
    if (family == v1::ASCEND_FAMILY_A3) {
      const auto pod = Run("info -t spod-info" + ChipFlags(card));
      if (pod.ok()) AddFacts(pod->front().topology, card);
    }
    if (hccn_tool_.empty() || !card.ascend().has_physical_id()) return absl::OkStatus();
    const std::string flags = absl::StrCat("-i ", card.ascend().physical_id(), " -ip -g");
    if (const auto port = ParseHccnToolPort(RunTool(hccn_tool_, flags).value_or("")); port.ok()) {
      card.mutable_ascend()->set_device_ip(port->address);
      card.mutable_ascend()->set_netmask(port->netmask);
    }
    return absl::OkStatus();
  }

  absl::Status Sample(v1::Card& card) override {
    const v1::Card* surveyed = FindChip(card, survey_);
    if (surveyed == nullptr) {
      // The survey failed or left this chip out. Asking each chip alone finds the one at fault.
      card.clear_health();
      RETURN_IF_ERROR(Run("info -t board" + ChipFlags(card)).status());
      return AskForProcesses(card);
    }
    card.set_health(surveyed->health());
    card.set_driver_version(surveyed->driver_version());
    if (surveyed->has_memory_bytes()) card.set_memory_bytes(surveyed->memory_bytes());
    if (!survey_has_processes_) return AskForProcesses(card);
    for (const v1::CardProcess& process : surveyed->processes()) AddProcess(process.pid(), card);
    return absl::OkStatus();
  }

  absl::Status Link(v1::Topology& all) override {
    if (map_.empty()) RETURN_IF_ERROR(List(all));
    ASSIGN_OR_RETURN(std::vector<NpuSmiOutput> outputs, Run("info -t topo"));
    outputs.insert(outputs.end(), map_.begin(), map_.end());
    ASSIGN_OR_RETURN(all, CombineNpuSmi(outputs));
    return absl::OkStatus();
  }

  absl::StatusOr<HealthProblems> Examine(const v1::Card& card) override {
    AscendReadings readings{.level = card.health()};
    // Each run takes a while, and a chip that is OK has no codes. Without them, the level is
    // graded.
    if (card.health() != "OK")
      Read(npu_smi_, "info -t health" + ChipFlags(card), readings).IgnoreError();
    absl::Status link;
    if (!card.ascend().device_ip().empty()) {
      const std::string chip = absl::StrCat("-i ", card.ascend().physical_id());
      link = hccn_tool_.empty() ? absl::NotFoundError("hccn_tool is not on PATH")
                                : Read(hccn_tool_, chip + " -link -g", readings);
      if (link.ok() && !readings.link_down)
        link = Read(hccn_tool_, chip + " -net_health -g", readings);
    }
    HealthProblems problems = GradeAscend(readings, faults_);
    if (!link.ok()) {
      problems.push_back(MakeProblem("roce-unread", v1::SEVERITY_NOTICE,
                                     "the state of the chip's RoCE link cannot be read",
                                     "let the agent run hccn_tool", std::string(link.message())));
    }
    return problems;
  }

 private:
  using Names = std::vector<std::string>;

  static absl::Status Read(const std::string& tool, const std::string& arguments,
                           AscendReadings& readings) {
    ASSIGN_OR_RETURN(const std::string text, RunTool(tool, arguments));
    ASSIGN_OR_RETURN(const std::vector<Line> all, CleanLines(text));
    for (Lines lines = all; !lines.empty(); TakeLine(lines)) {
      ASSIGN_OR_RETURN(const bool taken, TakeAscendReadings(lines, readings));
      if (taken) return absl::OkStatus();
    }
    return ForeignText(all, "a status");
  }

  absl::StatusOr<std::vector<NpuSmiOutput>> Run(const std::string& arguments) const {
    const std::string command = absl::StrCat(kNpuSmi, " ", arguments);
    ASSIGN_OR_RETURN(const std::string text, RunTool(npu_smi_, arguments));
    return ParseNpuSmi(absl::StrCat("`", command, "`"), text);
  }

  absl::Status AskForProcesses(v1::Card& card) const {
    ASSIGN_OR_RETURN(const std::string text,
                     RunTool(npu_smi_, "info -t proc-mem" + ChipFlags(card)));
    const absl::StatusOr<std::vector<uint32_t>> pids = ParseNpuSmiProcesses(text);
    if (!pids.ok()) return absl::UnimplementedError(pids.status().message());
    for (const uint32_t pid : *pids) AddProcess(pid, card);
    return absl::OkStatus();
  }

  // `output` is about this chip alone.
  static void AddFacts(const v1::Topology& output, v1::Card& card) {
    if (!output.cards().empty()) FillIn(card, output.cards(0)).IgnoreError();
  }

  const std::string npu_smi_;
  const std::string hccn_tool_;
  const FaultTable faults_;
  std::vector<NpuSmiOutput> map_;
  v1::Topology survey_;
  bool survey_has_processes_ = false;
};

}  // namespace

absl::StatusOr<std::unique_ptr<Driver>> OpenNpuSmi(const FaultTable& faults) {
  const Environment environment = CurrentEnvironment();
  std::string npu_smi = FindTool(environment, kNpuSmi);
  if (npu_smi.empty()) return absl::NotFoundError("npu-smi is not on PATH");
  return std::make_unique<NpuSmiDriver>(std::move(npu_smi), FindTool(environment, "hccn_tool"),
                                        faults);
}

}  // namespace coord::discovery
