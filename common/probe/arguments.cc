#include "common/probe/arguments.h"

#include <algorithm>

#include "absl/strings/ascii.h"
#include "absl/strings/str_join.h"
#include "absl/strings/str_replace.h"
#include "absl/strings/str_split.h"
#include "common/flags/values.h"
#include "common/probe/sweep.h"
#include "common/text/display.h"
#include "common/time/time.h"

namespace coord::probe {
namespace {

constexpr char kCollectives[] =
    "all_reduce, all_gather, reduce_scatter, broadcast, alltoall, sendrecv";
constexpr uint64_t kMostBytes = uint64_t{1} << 40;
constexpr uint32_t kMostIterations = 1'000'000;

// "all-reduce", "AllReduce" and "all_reduce" are one name.
std::string Folded(absl::string_view name) {
  return absl::StrReplaceAll(absl::AsciiStrToLower(name), {{"-", ""}, {"_", ""}, {" ", ""}});
}

absl::Status SetCollectives(const std::string& text, v1::Sweep& sweep) {
  const auto all = DefaultSweep(v1::PROBE_BACKEND_GLOO).collectives();
  sweep.clear_collectives();
  if (Folded(text) == "all") {
    *sweep.mutable_collectives() = all;
    return absl::OkStatus();
  }
  for (const absl::string_view name : absl::StrSplit(text, ',')) {
    const auto known = std::ranges::find(all, Folded(name), [](int collective) {
      return Folded(NameOf(static_cast<v1::Collective>(collective)));
    });
    if (known == all.end()) {
      return absl::InvalidArgumentError(
          absl::StrCat(Quoted(name), " is not one of ", kCollectives));
    }
    if (std::ranges::count(sweep.collectives(), *known) == 0)
      sweep.mutable_collectives()->Add(*known);
  }
  return absl::OkStatus();
}

Flags::Setter SizeInto(v1::Sweep& sweep, void (v1::Sweep::*set)(uint64_t)) {
  return [&sweep, set](const std::string& text) -> absl::Status {
    ASSIGN_OR_RETURN(const uint64_t bytes, ParseBytes(text));
    if (bytes < sizeof(float) || bytes > kMostBytes)
      return absl::InvalidArgumentError(absl::StrCat(Quoted(text), " is not from 4 bytes to 1T"));
    (sweep.*set)(bytes);
    return absl::OkStatus();
  };
}

Flags::Setter CountInto(v1::Sweep& sweep, void (v1::Sweep::*set)(uint32_t), uint32_t least) {
  return [&sweep, set, least](const std::string& text) -> absl::Status {
    const uint32_t count = ParseCount(text).value_or(0);
    if (count < least || count > kMostIterations) {
      return absl::InvalidArgumentError(absl::StrCat(Quoted(text), " is not a whole number from ",
                                                     least, " to ", kMostIterations));
    }
    (sweep.*set)(count);
    return absl::OkStatus();
  };
}

absl::StatusOr<v1::ProbeBackend> ParseBackend(const std::string& text) {
  v1::ProbeBackend backend = v1::PROBE_BACKEND_UNSPECIFIED;
  if (v1::ProbeBackend_Parse("PROBE_BACKEND_" + absl::AsciiStrToUpper(text), &backend))
    return backend;
  return absl::InvalidArgumentError(absl::StrCat(Quoted(text), " is not gloo, nccl or hccl"));
}

}  // namespace

void DeclareSweep(Flags& flags, v1::Sweep& sweep) {
  flags.Add("--collectives", "LIST|all", kCollectives,
            [&sweep](const std::string& text) { return SetCollectives(text, sweep); });
  flags.Add("-b,--min-bytes", "SIZE", "The first size, such as 8 or 1M",
            SizeInto(sweep, &v1::Sweep::set_min_bytes));
  flags.Add("--max-bytes", "SIZE", "No size is larger", SizeInto(sweep, &v1::Sweep::set_max_bytes));
  flags.Add("--step-factor", "N", "From one size to the next",
            CountInto(sweep, &v1::Sweep::set_factor, 2));
  flags.Add("--iterations", "N", "Timed calls at each size",
            CountInto(sweep, &v1::Sweep::set_iterations, 1));
  flags.Add("--no-in-place", "", "Only with separate input and output",
            [&sweep](const std::string&) {
              sweep.set_skip_in_place(true);
              return absl::OkStatus();
            });
  flags.Add("--timeout", "DURATION", "A test that makes no progress for this long has hung",
            [&sweep](const std::string& text) -> absl::Status {
              ASSIGN_OR_RETURN(const absl::Duration timeout, ParseDuration(text));
              if (timeout == absl::ZeroDuration())
                return absl::InvalidArgumentError("it must be more than 0");
              *sweep.mutable_timeout() = ToProto(timeout);
              return absl::OkStatus();
            });
}

absl::Status CheckSweep(const v1::Sweep& sweep) {
  if (sweep.max_bytes() == 0 || sweep.min_bytes() <= sweep.max_bytes()) return absl::OkStatus();
  return absl::InvalidArgumentError(absl::StrCat("--min-bytes, ", FormatBytes(sweep.min_bytes()),
                                                 ", is more than --max-bytes, ",
                                                 FormatBytes(sweep.max_bytes())));
}

void DeclareOrder(Flags& flags, Order& order) {
  flags.Parsed("--backend", "NAME", "gloo, nccl or hccl (default: that of the rank's card)",
               order.backend, ParseBackend);
  flags.Switch("--load-only", "Only load the libraries, and name them", order.load_only);
  DeclareSweep(flags, order.sweep);
}

void SetCommand(const Order& order, v1::Program& program) {
  program.set_own_program(true);
  program.clear_arguments();
  program.add_arguments("coord-probe");
  const auto add = [&program](bool said, const char* flag, const absl::AlphaNum& value = "") {
    if (said) program.add_arguments(absl::StrCat(flag, value));
  };
  const v1::Sweep& sweep = order.sweep;
  add(order.backend != v1::PROBE_BACKEND_UNSPECIFIED, "--backend=", NameOf(order.backend));
  add(order.load_only, "--load-only");
  add(!sweep.collectives().empty(), "--collectives=",
      absl::StrJoin(sweep.collectives(), ",", [](std::string* text, int collective) {
        *text += NameOf(static_cast<v1::Collective>(collective));
      }));
  add(sweep.min_bytes() > 0, "--min-bytes=", sweep.min_bytes());
  add(sweep.max_bytes() > 0, "--max-bytes=", sweep.max_bytes());
  add(sweep.factor() > 0, "--step-factor=", sweep.factor());
  add(sweep.iterations() > 0, "--iterations=", sweep.iterations());
  add(sweep.skip_in_place(), "--no-in-place");
  add(sweep.has_timeout(), "--timeout=", absl::FormatDuration(FromProto(sweep.timeout())));
}

}  // namespace coord::probe
