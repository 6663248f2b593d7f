#include "coordinator/checks/check_trial.h"

#include <algorithm>

#include "absl/strings/match.h"
#include "absl/strings/str_join.h"
#include "absl/strings/str_split.h"
#include "absl/strings/strip.h"
#include "common/job/conventions.h"
#include "common/probe/nccl_tests.h"
#include "common/text/display.h"

namespace coord {
namespace {

constexpr size_t kLongestTable = size_t{256} << 10;
constexpr size_t kLongestSummary = 600;
constexpr int kMostRanksQuoted = 4;

}  // namespace

uint32_t RanksOf(const v1::CheckTest& test) {
  uint32_t ranks = 0;
  for (const v1::HostCards& member : test.members()) ranks += std::max(member.cards_size(), 1);
  return ranks;
}

Trial::Trial(const Services& services, v1::CheckTest test, Errand::Order order, Done done)
    : services_(services),
      test_(std::move(test)),
      is_probe_(order.request.program().own_program()),
      done_(std::move(done)),
      transcript_(RanksOf(test_)) {
  v1::JobSpec& spec = *order.request.mutable_spec();
  for (const v1::HostCards& member : test_.members()) {
    spec.add_hosts(member.node());
    *spec.add_pins()->mutable_cards() = member.cards();
    spec.set_no_cards(member.cards().empty());
  }
  // The survey has decided what may be tested.
  spec.set_use_excluded(true);
  if (Casualty()) order.patience = absl::ZeroDuration();
  errand_.emplace(services, std::move(order),
                  Errand::Listener{.output = std::bind_front(&Trial::OnOutput, this),
                                   .done = std::bind_front(&Trial::OnEnd, this)});
}

std::optional<std::string> Trial::Casualty() const {
  for (const v1::HostCards& place : test_.members()) {
    const Fleet::Member* member = services_.fleet.Find(place.node());
    if (member == nullptr || !member->control) return place.node() + " has stopped answering";
    for (const v1::Card& card : member->topology.cards()) {
      if (card.unusable().empty() || std::ranges::count(place.cards(), card.index()) == 0) continue;
      return absl::StrCat(place.node(), " card ", card.index(), " is unusable: ", card.unusable());
    }
  }
  return std::nullopt;
}

void Trial::OnOutput(const v1::OutputBatch& batch) {
  for (const v1::OutputChunk& chunk : batch.chunks()) {
    transcript_.Add(chunk);
    if (is_probe_ || chunk.rank() != 0 || chunk.channel() != v1::CHANNEL_STDOUT) continue;
    table_ += chunk.data();
    if (table_.size() > 2 * kLongestTable) table_.erase(0, table_.size() - kLongestTable);
  }
}

void Trial::OnEnd(const absl::StatusOr<v1::Job>& job) {
  test_.set_seconds(
      std::chrono::duration<double>(std::chrono::steady_clock::now() - began_).count());
  Libraries libraries;
  if (job.ok()) {
    for (const v1::TaskStatus& task : job->tasks()) {
      for (const v1::RankStatus& rank : task.ranks()) transcript_.AddEnd(rank);
    }
    const v1::ProbeResult result = transcript_.Result();
    libraries = transcript_.LibrariesOf(0);
    if (!JudgeLaunch(*job)) is_probe_ ? JudgeProbes(*job, result) : JudgeOwnTest(*job);
    if (test_.outcome() != v1::TEST_OUTCOME_PASSED) KeepOutput(result);
  } else {
    JudgeUnplaced(job.status());
  }
  const Done done = done_;
  done(std::move(test_), std::move(libraries));
}

void Trial::Conclude(v1::TestOutcome outcome, absl::string_view summary) {
  test_.set_outcome(outcome);
  test_.set_summary(
      Abbreviated(Printable(absl::StrJoin(absl::StrSplit(summary, '\n', absl::SkipEmpty()), " ")),
                  kLongestSummary));
}

void Trial::JudgeUnplaced(const absl::Status& why) {
  if (const std::optional<std::string> casualty = Casualty())
    return Conclude(v1::TEST_OUTCOME_NOT_RUN, *casualty);
  // A process that hangs in a driver cannot be killed. Of a larger test, there is no telling whose.
  for (const v1::HostCards& place : test_.members()) {
    for (const auto& [run_id, cards] : services_.fleet.Find(place.node())->stray_cards) {
      if (RanksOf(test_) == 1 && absl::StartsWith(run_id, kErrandPrefix) &&
          std::ranges::equal(cards, place.cards())) {
        return Conclude(v1::TEST_OUTCOME_HUNG, "the process of its last test cannot be killed");
      }
    }
  }
  Conclude(absl::IsResourceExhausted(why) ? v1::TEST_OUTCOME_NOT_RUN : v1::TEST_OUTCOME_NOT_SET_UP,
           why.message());
}

// Returns whether the test's end is the launcher's doing, and so says nothing of the hardware.
bool Trial::JudgeLaunch(const v1::Job& job) {
  if (job.state() == v1::JOB_STATE_SUCCEEDED) return false;
  for (int i = 0; i < job.tasks_size(); ++i) {
    const std::string& node = job.plan().nodes(i).name();
    const Fleet::Member* member = services_.fleet.Find(node);
    if (member == nullptr || !member->control) {
      Conclude(v1::TEST_OUTCOME_NOT_RUN, node + " has stopped answering");
      return true;
    }
    std::string error = job.tasks(i).error();
    for (const v1::RankStatus& rank : job.tasks(i).ranks()) {
      if (error.empty()) error = rank.start_error();
    }
    if (error.empty()) continue;
    Conclude(v1::TEST_OUTCOME_NOT_SET_UP, absl::StrCat("on ", node, ", ", error));
    test_.set_output(job.tasks(i).error_output());
    return true;
  }
  return false;
}

void Trial::JudgeProbes(const v1::Job& job, const v1::ProbeResult& result) {
  if (result.outcome() == v1::PROBE_OUTCOME_PASSED) {
    test_.set_busbw(result.busbw());
    return Conclude(v1::TEST_OUTCOME_PASSED, "");
  }
  // Every rank has passed, and yet the output of one has not arrived.
  if (job.state() == v1::JOB_STATE_SUCCEEDED)
    return Conclude(v1::TEST_OUTCOME_NOT_RUN, "a rank's report was lost");
  const bool hung = job.state() == v1::JOB_STATE_TIMED_OUT ||
                    std::ranges::count(result.ranks(), v1::PROBE_OUTCOME_TIMED_OUT,
                                       &v1::ProbeReport::outcome) > 0;
  v1::TestOutcome outcome = v1::TEST_OUTCOME_ERROR;
  if (result.outcome() <= v1::PROBE_OUTCOME_SETUP_ERROR) {
    outcome = v1::TEST_OUTCOME_NOT_SET_UP;
  } else if (result.outcome() == v1::PROBE_OUTCOME_WRONG_VALUES) {
    outcome = v1::TEST_OUTCOME_WRONG_VALUES;
  } else if (result.outcome() >= v1::PROBE_OUTCOME_LIBRARY_ERROR && hung) {
    // A rank that gives up can make its peers' libraries fail.
    outcome = v1::TEST_OUTCOME_HUNG;
  } else if (result.outcome() == v1::PROBE_OUTCOME_STOPPED) {
    outcome = v1::TEST_OUTCOME_NOT_RUN;
  }
  const auto cause =
      std::ranges::find(result.ranks(), result.summary(),
                        [](const v1::ProbeReport& rank) { return probe::Describe(rank); });
  Conclude(outcome,
           absl::StrCat(PlaceOfRank(cause->rank()),
                        absl::StripPrefix(result.summary(), absl::StrCat("rank ", cause->rank()))));
}

void Trial::JudgeOwnTest(const v1::Job& job) {
  const v1::ProbeResult table = probe::ReadNcclTests(table_).value_or(v1::ProbeResult());
  if (table.outcome() == v1::PROBE_OUTCOME_WRONG_VALUES)
    return Conclude(v1::TEST_OUTCOME_WRONG_VALUES, table.summary());
  if (job.state() == v1::JOB_STATE_SUCCEEDED) {
    test_.set_busbw(table.busbw());
    return Conclude(v1::TEST_OUTCOME_PASSED, "");
  }
  Conclude(job.state() == v1::JOB_STATE_TIMED_OUT ? v1::TEST_OUTCOME_HUNG : v1::TEST_OUTCOME_ERROR,
           job.cause().summary());
}

void Trial::KeepOutput(const v1::ProbeResult& result) {
  std::vector<const v1::ProbeReport*> ranks;
  for (const v1::ProbeReport& rank : result.ranks()) {
    if (!rank.output().empty()) ranks.push_back(&rank);
  }
  std::ranges::stable_partition(
      ranks, [&](const v1::ProbeReport* rank) { return rank->outcome() == result.outcome(); });
  ranks.resize(std::min<size_t>(ranks.size(), kMostRanksQuoted));
  for (const v1::ProbeReport* rank : ranks) {
    for (const absl::string_view line : absl::StrSplit(rank->output(), '\n', absl::SkipEmpty()))
      absl::StrAppend(test_.mutable_output(), "[", PlaceOfRank(rank->rank()), "] ", line, "\n");
  }
}

std::string Trial::PlaceOfRank(uint32_t rank) const {
  int left = static_cast<int>(rank);
  for (const v1::HostCards& member : test_.members()) {
    if (member.cards().empty() && left == 0) return member.node();
    if (left < member.cards_size())
      return absl::StrCat(member.node(), " card ", member.cards(left));
    left -= std::max(member.cards_size(), 1);
  }
  return absl::StrCat("rank ", rank);
}

}  // namespace coord
