#include "coordinator/job/cause.h"

#include <algorithm>
#include <csignal>
#include <cstring>
#include <optional>
#include <tuple>

#include "absl/strings/match.h"
#include "absl/strings/str_cat.h"
#include "absl/strings/strip.h"
#include "common/job/conventions.h"
#include "common/job/out_of_memory.h"
#include "common/text/display.h"
#include "coordinator/job/mpi_progress.h"

namespace coord {
namespace {

constexpr int64_t kTieNs = 250'000'000;

// From the strongest to the weakest.
enum class Evidence { kNeverStarted, kOwnFailure, kCircumstantial };

struct Suspect {
  Evidence evidence;
  int64_t onset_ns;
  const v1::RankStatus* rank;
  const std::string* node;

  auto order() const { return std::tuple(evidence, onset_ns, rank->rank()); }
};

std::optional<Suspect> Suspicion(const v1::RankStatus& rank, const std::string& node,
                                 const MpiProgress& mpi) {
  if (const std::optional<MpiFault> fault = mpi.FaultOf(rank)) {
    // MPI libraries abort by themselves when they lose a peer.
    return Suspect{BlamesPeer(rank) ? Evidence::kCircumstantial : Evidence::kOwnFailure,
                   fault->time_ns, &rank, &node};
  }
  if (rank.state() != v1::RANK_STATE_EXITED || rank.exit_code() == 0) return std::nullopt;
  if (!rank.start_error().empty()) return Suspect{Evidence::kNeverStarted, 0, &rank, &node};
  const int64_t error_ns = rank.last_words().error_ns();
  // A rank that we stopped is suspect only if it was already unwinding.
  const bool was_unwinding = error_ns != 0 && error_ns < rank.stopped_ns() &&
                             absl::StrContains(rank.last_words().text(), kTraceback);
  if (!FailedByItself(rank) && !was_unwinding) return std::nullopt;
  const bool own = FailedByItself(rank) && !BlamesPeer(rank);
  // In what is a tie as far as we can measure, an error or a crash says more than a bare status.
  const int64_t ended_ns = rank.ended_ns() + (rank.signal() == 0 ? kTieNs : 0);
  return Suspect{own ? Evidence::kOwnFailure : Evidence::kCircumstantial,
                 error_ns != 0 ? error_ns : ended_ns, &rank, &node};
}

std::string OutOfMemory(const v1::RankStatus& rank) {
  const absl::string_view words = absl::StripSuffix(rank.last_words().text(), "\n");
  const absl::string_view last_line = words.substr(words.rfind('\n') + 1);
  return absl::StartsWith(last_line, kOutOfMemoryText) ? absl::StrCat("; ", last_line) : "";
}

std::string HowItEnded(const v1::RankStatus& rank) {
  if (!rank.start_error().empty()) return ": " + rank.start_error();
  if (absl::StrContains(rank.last_words().text(), kMpiGuardText)) {
    return " called MPI_Init in a job without MPI; add --framework mpi";
  }
  const std::string memory = OutOfMemory(rank);
  if (rank.signal() == 0) return absl::StrCat(" exited with status ", rank.exit_code(), memory);
  const int signal = static_cast<int>(rank.signal());
  if (!FailedByItself(rank) && (signal == SIGTERM || signal == SIGKILL)) {
    return " reported an error, and was stopped before it could exit";
  }
  return absl::StrCat(
      " was killed by signal ", signal, " (", strsignal(signal), ")",
      signal == SIGKILL && memory.empty() ? ", perhaps for lack of memory" : memory);
}

// A rank that leaves early breaks its peers' connections just as a crash does.
std::string WhoLeftFirst(const v1::Job& job, int64_t before_ns) {
  const v1::RankStatus* first = nullptr;
  for (const v1::TaskStatus& task : job.tasks()) {
    for (const v1::RankStatus& rank : task.ranks()) {
      if (rank.state() != v1::RANK_STATE_EXITED || rank.exit_code() != 0 || rank.stopped_ns() != 0)
        continue;
      if (rank.ended_ns() < (first != nullptr ? first->ended_ns() : before_ns)) first = &rank;
    }
  }
  return first == nullptr ? ""
                          : absl::StrCat("; rank ", first->rank(), " had exited with status 0");
}

Verdict BlameNode(const std::string& node, std::string summary) {
  Verdict verdict{.exit_code = kExitLauncherError};
  verdict.cause.set_node(node);
  verdict.cause.set_summary(std::move(summary));
  return verdict;
}

}  // namespace

bool FailedByItself(const v1::RankStatus& rank) {
  return rank.state() == v1::RANK_STATE_EXITED && rank.exit_code() != 0 && rank.stopped_ns() == 0;
}

bool BlamesPeer(const v1::RankStatus& rank) {
  // A lost connection makes a program exit or abort. It does not explain a crash or a kill.
  const bool gave_up = rank.signal() == 0 || rank.signal() == SIGABRT || rank.stopped_ns() != 0;
  return (gave_up && rank.last_words().blames_peer()) || rank.signal() == SIGPIPE;
}

Verdict FindCause(const v1::Job& job, absl::Span<const std::string> silent_nodes) {
  MpiProgress mpi;
  for (const v1::TaskStatus& task : job.tasks()) mpi.Observe(task);
  std::optional<Suspect> prime;
  for (int i = 0; i < job.tasks_size(); ++i) {
    const std::string& node = job.plan().nodes(i).name();
    if (const std::string& error = job.tasks(i).error(); !error.empty()) {
      Verdict verdict = BlameNode(node, absl::StrCat("node ", node, ": ", error));
      verdict.cause.set_last_words(job.tasks(i).error_output());
      return verdict;
    }
    for (const v1::RankStatus& rank : job.tasks(i).ranks()) {
      const std::optional<Suspect> suspect = Suspicion(rank, node, mpi);
      if (suspect && (!prime || suspect->order() < prime->order())) prime = suspect;
    }
  }
  if (!silent_nodes.empty() && (!prime || prime->evidence == Evidence::kCircumstantial)) {
    return BlameNode(silent_nodes[0], absl::StrCat(Count(silent_nodes.size(), "node"),
                                                   " went silent: ", JoinSome(silent_nodes),
                                                   "; check the host and its agent's log"));
  }
  if (!prime) return BlameNode("", job.stop().reason());

  const v1::RankStatus& rank = *prime->rank;
  const std::optional<MpiFault> fault = mpi.FaultOf(rank);
  Verdict verdict{.exit_code = fault ? fault->exit_code : rank.exit_code()};
  verdict.cause.set_node(*prime->node);
  verdict.cause.set_rank(rank.rank());
  verdict.cause.set_last_words(rank.last_words().text());
  verdict.cause.set_summary(absl::StrCat(
      "rank ", rank.rank(), " on ", *prime->node, fault ? " " + fault->deed : HowItEnded(rank),
      BlamesPeer(rank) && rank.signal() != SIGPIPE
          ? " after losing a connection" + WhoLeftFirst(job, rank.ended_ns())
          : ""));
  return verdict;
}

}  // namespace coord
