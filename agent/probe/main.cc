// coord-probe: one rank of a collective test. docs/bench.md describes it.
#include <csignal>
#include <cstdio>

#include "absl/strings/numbers.h"
#include "agent/probe/driver.h"
#include "common/flags/version.h"
#include "common/job/conventions.h"
#include "common/os/host.h"
#include "common/os/process.h"
#include "common/probe/arguments.h"
#include "common/probe/sweep.h"
#include "common/text/display.h"

namespace coord::probe {
namespace {

// An unset variable leaves `number` as it is.
absl::Status ReadNumber(const char* name, uint32_t least, uint32_t most, uint32_t& number) {
  const std::string text = GetEnv(name);
  if ((text.empty() || absl::SimpleAtoi(text, &number)) && number >= least && number <= most)
    return absl::OkStatus();
  return absl::InvalidArgumentError(
      absl::StrCat(name, " is ", Quoted(text), ", not a number from ", least, " to ", most));
}

absl::StatusOr<Place> ReadPlace() {
  Place place{.master_address = GetEnv("MASTER_ADDR"), .run_id = GetEnv("TORCHELASTIC_RUN_ID")};
  RETURN_IF_ERROR(ReadNumber("WORLD_SIZE", 1, kMaxRanks, place.ranks));
  RETURN_IF_ERROR(ReadNumber("RANK", 0, place.ranks - 1, place.rank));
  RETURN_IF_ERROR(ReadNumber("LOCAL_WORLD_SIZE", 1, kMaxRanksPerNode, place.local_ranks));
  RETURN_IF_ERROR(ReadNumber("LOCAL_RANK", 0, kMaxRanksPerNode, place.local_rank));
  if (place.ranks == 1) return place;
  RETURN_IF_ERROR(ReadNumber("MASTER_PORT", 1, UINT16_MAX, place.master_port));
  if (place.run_id.empty()) {
    return absl::InvalidArgumentError(
        "TORCHELASTIC_RUN_ID is not set, and ranks know each other by it");
  }
  return place;
}

v1::ProbeBackend BackendOfOwnCard() {
  if (GetEnv("COORD_CARDS").empty()) return v1::PROBE_BACKEND_GLOO;
  return GetEnv("ASCEND_DEVICE_ID").empty() ? v1::PROBE_BACKEND_NCCL : v1::PROBE_BACKEND_HCCL;
}

absl::Status Probe(Order order, Watchdog& watchdog) {
  RETURN_IF_ERROR(watchdog.Start());
  RETURN_IF_ERROR(CheckStarterVersion("coord-probe", GetEnv(kStarterVersionVariable)));
  RETURN_IF_ERROR(CheckSweep(order.sweep));
  // Neither is ever destroyed: a library that has failed may hang in its destructors.
  static Place place;
  static Backend* backend = nullptr;
  ASSIGN_OR_RETURN(place, ReadPlace());
  if (order.backend == v1::PROBE_BACKEND_UNSPECIFIED) order.backend = BackendOfOwnCard();
  const v1::Sweep sweep = WithDefaults(order.sweep, DefaultSweep(order.backend));

  watchdog.Enter(v1::PROBE_PHASE_LOADING, StepDeadline(sweep, 0));
  const auto load = order.backend == v1::PROBE_BACKEND_NCCL   ? LoadNccl
                    : order.backend == v1::PROBE_BACKEND_HCCL ? LoadHccl
                                                              : LoadGloo;
  ASSIGN_OR_RETURN(std::unique_ptr<Backend> loaded, load(place));
  backend = loaded.release();
  v1::ProbeEvent event;
  for (v1::ProbeLibrary& library : backend->Libraries())
    *event.add_libraries() = std::move(library);
  watchdog.Emit(event);
  return order.load_only ? absl::OkStatus() : RunSweep(sweep, place, *backend, watchdog);
}

int Main(std::vector<std::string> arguments) {
  Order order;
  Flags flags("coord-probe", "One rank of a collective test. coordctl bench and check start it.");
  DeclareOrder(flags, order);
  if (const std::optional<int> status = flags.Parse(std::move(arguments))) return *status;
  signal(SIGPIPE, SIG_IGN);
  setvbuf(stdout, nullptr, _IOLBF, 0);  // Libraries log there, and nothing flushes it at the end.
  RaiseOpenFileLimit();
  Watchdog watchdog;
  watchdog.Finish(Probe(std::move(order), watchdog));
}

}  // namespace
}  // namespace coord::probe

int main(int argc, char** argv) { return coord::probe::Main({argv + 1, argv + argc}); }
