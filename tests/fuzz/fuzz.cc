// libFuzzer's entry to each parser that the project wrote. COORD_FUZZ_TARGET names one, and the
// folder of that name in seeds/ has its first inputs.
#include <sys/socket.h>
#include <unistd.h>

#include <cstdint>
#include <cstdlib>
#include <functional>
#include <iostream>
#include <map>
#include <string>
#include <utility>
#include <vector>

#include "absl/strings/str_split.h"
#include "agent/pmi/pmi1_server.h"
#include "common/hardware/hccn.h"
#include "common/hardware/link_matrix.h"
#include "common/hardware/lscpu.h"
#include "common/hardware/merge.h"
#include "common/hardware/npu_smi.h"
#include "common/health/saved_text.h"
#include "common/os/fd.h"
#include "common/os/process.h"
#include "common/probe/nccl_tests.h"
#include "common/ranktable/rules.h"
#include "common/text/display.h"
#include "common/text/host_list.h"
#include "common/text/host_names.h"
#include "common/text/index_list.h"
#include "common/trace/reduce.h"
#include "common/trace/timeline.h"
#include "coordctl/request/hosts.h"

namespace coord {
namespace {

void Require(bool holds, absl::string_view claim) {
  if (holds) return;
  std::cerr << "It is not so that " << claim << "\n";
  std::abort();
}

// Whether it is OK. If not, the user's bytes must not reach a terminal as they are.
bool Accepted(const absl::Status& status) {
  for (const absl::string_view line : absl::StrSplit(status.message(), '\n')) {
    Require(Printable(line) == line, "an error is printable");
  }
  return status.ok();
}

// Protobuf refuses to read a message that has a string which is not UTF-8.
template <typename Message>
void RequireSendable(const Message& message) {
  Require(Message().ParseFromString(message.SerializeAsString()), "the result can be sent");
}

void UseTopology(const absl::StatusOr<v1::Topology>& topology) {
  if (!Accepted(topology.status())) return;
  RequireSendable(MergePictures({.drivers = {{"file", *topology}}}).topology);
}

void NpuSmi(absl::string_view text) {
  Accepted(ParseNpuSmiProcesses(text).status());
  const auto outputs = ParseNpuSmi("file", text);
  if (Accepted(outputs.status())) UseTopology(CombineNpuSmi(*outputs));
}

void NvidiaSmi(absl::string_view text) { UseTopology(ParseNvidiaSmiTopo(text)); }

void Lscpu(absl::string_view text) {
  const auto cpus = ParseLscpu(text);
  if (Accepted(cpus.status())) RequireSendable(MergePictures({.cpus = {"file", *cpus}}).topology);
}

void Hccn(absl::string_view text) {
  Accepted(ParseHccnPorts(text).status());
  Accepted(ParseHccnToolPort(text).status());
}

void Health(absl::string_view text) {
  constexpr int64_t kNow = 1'800'000'000'000'000'000;
  const auto health = ReadSavedHealth("file", std::string(text), *LoadFaultTable(""), kNow);
  if (Accepted(health.status())) RequireSendable(*health);
}

void NcclTests(absl::string_view text) {
  const auto result = probe::ReadNcclTests(text);
  if (!Accepted(result.status())) return;
  RequireSendable(*result);
  for (const v1::SweepRow& row : result->rows()) probe::FormatRow(row);
}

void HostList(absl::string_view text) {
  const auto names = ParseHostList(text);
  if (!Accepted(names.status())) return;
  Require(ParseHostList(FoldHostNames(*names)) == names, "folded names read back");
}

void HostFile(absl::string_view text) {
  for (const auto set : {cli::SetHostFile, cli::SetHostList}) {
    v1::JobSpec spec;
    if (Accepted(set(text, spec)) && Accepted(cli::FitToSlots(spec))) RequireSendable(spec);
  }
}

void Indexes(absl::string_view text) {
  const auto list = ParseIndexList(text);
  if (!Accepted(list.status())) return;
  Require(ParseIndexList(FormatIndexList(*list)) == list, "a list reads back");
}

void RankTable(absl::string_view text) {
  ranktable::Problems problems;
  ranktable::CheckRules(ranktable::Read(text, problems), {}, problems);
  Accepted(problems.ToStatus("the table is wrong"));
}

void Trace(absl::string_view text) {
  const v1::ReducedTraces traces = trace::ReduceJson(text);
  RequireSendable(traces);
  RequireSendable(trace::BuildTimeline({{.traces = traces}}));
}

// A job of two ranks on one node.
class LoneNode : public pmi::Job {
 public:
  explicit LoneNode(EventLoop& loop) : loop_(loop) { nodes = {{"node", 0, 2}}; }

  void OnInit(uint32_t, absl::string_view) override {}
  void OnFinalize(uint32_t) override {}
  void OnWords(uint32_t, absl::string_view) override {}
  void OnAbort(uint32_t, int, std::function<void()> release) override { release(); }
  void Fail(absl::string_view error) override { Accepted(absl::UnknownError(error)); }
  void Fence(absl::string_view, std::string part, FenceDone done) override {
    loop_.Post([part = std::move(part), done = std::move(done)] { done(part); });
  }

 private:
  EventLoop& loop_;
};

// Null bytes divide the input into writes, which the two ranks make in turn.
void Pmi1(absl::string_view text) {
  constexpr int kFirstSocket = 100;
  Fd ours[2];
  Fd theirs[2];
  for (int rank = 0; rank < 2; ++rank) {
    int ends[2];
    Require(socketpair(AF_UNIX, SOCK_STREAM, 0, ends) == 0, "there are sockets to be had");
    ours[rank] = Fd(dup2(Fd(ends[0]).get(), kFirstSocket + rank));
    theirs[rank] = Fd(ends[1]);
  }
  EventLoop loop;
  LoneNode job(loop);
  const pmi::Pmi1Server server(loop, job, kFirstSocket);
  int turn = 0;
  for (const absl::string_view bytes : absl::StrSplit(text, '\0')) {
    send(theirs[turn++ % 2].get(), bytes.data(), bytes.size(), MSG_DONTWAIT);
    loop.RunFor(absl::ZeroDuration(), [] { return false; });
  }
}

using Target = void (*)(absl::string_view);

Target ChosenTarget() {
  const std::map<std::string, Target> targets = {
      {"hccn", Hccn},
      {"health", Health},
      {"host-file", HostFile},
      {"host-list", HostList},
      {"index-list", Indexes},
      {"lscpu", Lscpu},
      {"nccl-tests", NcclTests},
      {"npu-smi", NpuSmi},
      {"nvidia-smi", NvidiaSmi},
      {"pmi1", Pmi1},
      {"rank-table", RankTable},
      {"trace", Trace},
  };
  const auto found = targets.find(GetEnv("COORD_FUZZ_TARGET"));
  Require(found != targets.end(), "COORD_FUZZ_TARGET names a target");
  return found->second;
}

}  // namespace
}  // namespace coord

extern "C" int LLVMFuzzerTestOneInput(const uint8_t* data, size_t size) {
  static const coord::Target kTarget = coord::ChosenTarget();
  kTarget({reinterpret_cast<const char*>(data), size});
  return 0;
}
