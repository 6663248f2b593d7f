#include "common/health/nvidia.h"

#include <algorithm>

#include "absl/strings/numbers.h"
#include "absl/strings/str_cat.h"
#include "absl/strings/strip.h"
#include "common/health/nvidia_values.h"
#include "common/text/display.h"
#include "common/text/index_list.h"

namespace coord {
namespace {

constexpr auto kNotice = v1::SEVERITY_NOTICE;
constexpr auto kWarning = v1::SEVERITY_WARNING;
constexpr auto kFault = v1::SEVERITY_FAULT;

constexpr char kReset[] = "reset the card (nvidia-smi --gpu-reset); replace it if this comes back";
constexpr char kResetLater[] = "reset the card (nvidia-smi --gpu-reset) when it is idle";
constexpr char kReboot[] = "reboot the host";
constexpr char kReplace[] = "have the vendor replace the card";
constexpr char kProgram[] = "look for the error in the program, and run it again";
constexpr char kLinks[] =
    "run coordctl check on the host: the cards at both ends of a bad link report it";
constexpr char kWatch[] = "nothing yet; run coordctl check if the card's jobs fail";

// A few corrected errors are the price of a large memory and of fast links.
constexpr uint64_t kManyCorrectedErrors = 10'000;
constexpr uint64_t kManyLinkErrors = 1'000;

struct XidKind {
  std::vector<uint32_t> xids;
  v1::Severity severity;
  const char* meaning;
  const char* advice;
};

// After the immediate actions in NVIDIA's Xid catalog.
const std::vector<XidKind>& XidKinds() {
  static const auto* const kinds = new std::vector<XidKind>{
      {{8, 11, 13, 32, 68, 69}, kNotice, "a program made an engine fail", kProgram},
      {{31}, kNotice, "a program touched memory that it does not have", kProgram},
      {{43}, kNotice, "a program's work was stopped after its own error", kProgram},
      {{45}, kNotice, "a program's work was cleaned up", "see to the Xid that caused it, if any"},
      {{63}, kNotice, "a bad part of the memory has been set aside", kResetLater},
      {{121}, kNotice, "a corrected error on the link to the CPU", "nothing"},
      {{92}, kWarning, "many single-bit memory errors", kWatch},
      {{94}, kWarning, "a memory error, contained to one program", "run the program again"},
      // The catalog wants a reset, but programs cause it too.
      {{109},
       kWarning,
       "a context switch timed out",
       "run the program again, and reset the card (nvidia-smi --gpu-reset) if others fail too"},
      // Where one is fatal, the driver also asks for a recovery action.
      {{74, 144, 145, 146, 147, 148, 149, 150}, kWarning, "an NVLink error", kLinks},
      {{48, 171, 172}, kFault, "a double-bit memory error", kReset},
      {{95, 140}, kFault, "a memory error that was not contained", kReset},
      {{64}, kFault, "a bad part of the memory could not be set aside", kReplace},
      {{62, 110, 120, 143}, kFault, "the card's firmware has failed", kReset},
      {{119}, kFault, "the card's firmware (GSP) does not answer", kReset},
      {{kXidOffTheBus},
       kFault,
       "the card has fallen off the bus",
       "reboot the host; if this comes back, check the card's seat, power and cooling"},
  };
  return *kinds;
}

v1::HealthProblem GradeRecovery(const std::string& code, uint64_t action) {
  switch (action) {
    case kRecoverNothing:
      return MakeProblem(code, kNotice, "the driver no longer asks for a recovery", "nothing");
    case kRecoverByReset:
    case kRecoverByDrainAndReset:
      return MakeProblem(code, kFault, "the driver asks for a reset of the card", kResetLater);
    case kRecoverByReboot:
      return MakeProblem(code, kFault, "the driver asks for a reboot of the host", kReboot);
    case kRecoverByDrain:
      return MakeProblem(code, kFault, "the driver asks for peer-to-peer traffic to stop",
                         "stop the jobs on the host, and see what the driver asks for next");
    default:
      return MakeProblem(code, kFault, "the driver asks for a recovery",
                         "do what nvidia-smi -q shows as GPU Recovery Action");
  }
}

}  // namespace

HealthProblems GradeNvidia(const NvidiaReadings& r) {
  HealthProblems found;
  const auto add = [&](const char* code, v1::Severity severity, const std::string& summary,
                       const char* advice, const std::string& evidence) {
    found.push_back(MakeProblem(code, severity, summary, advice, evidence));
  };
  if (r.uncorrected_ecc > 0) {
    add("ecc-uncorrected", kFault, "the memory has had errors that ECC could not correct", kReset,
        Count(r.uncorrected_ecc, "uncorrected error") + " since the last reset");
  }
  if (r.corrected_ecc >= kManyCorrectedErrors) {
    add("ecc-corrected", kWarning, "ECC has corrected many memory errors", kWatch,
        Count(r.corrected_ecc, "corrected error") + " since the last reset");
  }
  const std::string rows = Count(r.remapped_rows, "row") + " remapped";
  if (r.remap_failed)
    add("remap-failed", kFault, "a bad memory row could not be remapped", kReplace, rows);
  if (r.remap_pending)
    add("remap-pending", kWarning, "a bad memory row waits to be remapped", kResetLater, rows);
  if (r.retirement_pending) {
    add("retirement-pending", kWarning, "a bad memory page waits to be retired", kResetLater,
        "NVML reports a pending retirement");
  }
  if (r.recovery_action != 0) {
    found.push_back(GradeRecovery("recovery-action", r.recovery_action));
    found.back().add_evidence(absl::StrCat("NVML reports recovery action ", r.recovery_action));
  }
  const std::string reasons = absl::StrCat("clock event reasons 0x", absl::Hex(r.clock_reasons));
  if ((r.clock_reasons & kThermalSlowdown) != 0) {
    add("throttle-thermal", kWarning, "the card is slowed down because it is too hot",
        "check its fans, airflow and coolant", reasons);
  } else if ((r.clock_reasons & kHardwareSlowdown) != 0) {
    add("throttle-power", kWarning, "the card is slowed down by its hardware's power brake",
        "check the host's power supplies and the card's cables", reasons);
  }
  // Not the generation, which an idle card lowers to save power.
  if (r.pcie_width > 0 && r.pcie_width < r.pcie_max_width) {
    add("pcie-width", kWarning, "the PCIe link is narrower than it can be",
        "reseat the card and its riser, and check the slot's lanes",
        absl::StrCat("x", r.pcie_width, " of x", r.pcie_max_width));
  }
  if (r.had_nvlink && !r.nvlinks_down.empty()) {
    add("nvlink-down", kWarning, "some of the card's NVLinks are down", kLinks,
        "links " + FormatIndexList(r.nvlinks_down));
  }
  if (r.nvlink_recoveries > 0 || r.nvlink_crc_errors + r.nvlink_replays >= kManyLinkErrors) {
    add("nvlink-errors", kWarning, "the card's NVLinks have errors", kLinks,
        absl::StrCat("CRC errors ", r.nvlink_crc_errors, ", replays ", r.nvlink_replays,
                     ", recoveries ", r.nvlink_recoveries));
  }
  return found;
}

v1::HealthProblem GradeXid(uint32_t xid, absl::string_view text) {
  const std::string code = absl::StrCat("xid-", xid);
  const auto kind = std::ranges::find_if(
      XidKinds(), [&](const XidKind& one) { return std::ranges::count(one.xids, xid) > 0; });
  v1::HealthProblem problem =
      kind == XidKinds().end()
          ? MakeProblem(code, kWarning, "an error that coord does not know",
                        "look it up in NVIDIA's Xid catalog, and run coordctl check")
          : MakeProblem(code, kind->severity, kind->meaning, kind->advice);
  // "... changed from 0x0 (None) to 0x2 (Node Reboot Required)"
  constexpr absl::string_view kTo = " to 0x";
  const size_t to = text.find(kTo);
  uint64_t action = 0;
  if (xid == kXidRecoveryAction && to != absl::string_view::npos &&
      absl::SimpleHexAtoi(text.substr(to + kTo.size(), 1), &action)) {
    problem = GradeRecovery(code, action);
  }
  problem.set_summary(absl::StrCat("Xid ", xid, ": ", problem.summary()));
  return problem;
}

std::optional<uint32_t> XidOf(const v1::HealthProblem& problem) {
  absl::string_view code = problem.code();
  uint32_t xid = 0;
  if (absl::ConsumePrefix(&code, "xid-") && absl::SimpleAtoi(code, &xid)) return xid;
  return std::nullopt;
}

}  // namespace coord
