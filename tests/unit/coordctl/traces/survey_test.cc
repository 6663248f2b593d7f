#include "coordctl/traces/survey.h"

#include <gmock/gmock.h>

#include <map>
#include <string>
#include <utility>
#include <vector>

#include "absl/strings/str_cat.h"

namespace coord::cli {
namespace {

using testing::ElementsAre;
using testing::HasSubstr;
using testing::IsEmpty;
using testing::Pair;

constexpr uint64_t kGigabyte = 1'000'000'000;

// Nodes n0 and n1, with ranks 0 to 3 and 4 to 7.
v1::Job TwoNodes() {
  v1::Job job;
  job.mutable_plan()->set_world_size(8);
  for (int rank = 0; rank < 8; ++rank) {
    if (rank % 4 == 0) job.mutable_plan()->add_nodes()->set_name(absl::StrCat("n", rank / 4));
    job.mutable_plan()->mutable_nodes(rank / 4)->add_ranks()->set_rank(rank);
  }
  return job;
}

class Survey : public testing::Test {
 protected:
  // A file's path is its rank.
  void List(const std::string& node, const std::map<int, uint64_t>& gigabytes) {
    v1::TraceReport report;
    report.mutable_found()->set_host_name(node);
    for (const auto& [rank, size] : gigabytes) {
      v1::TraceFile& file = *report.mutable_found()->add_files();
      file.set_path(absl::StrCat(rank));
      file.set_size(size * kGigabyte);
    }
    survey_.Add(node, {}, std::move(report));
  }

  // Returns the ranks that each node was given.
  std::map<std::string, std::string> Read(const std::string& failing = "") {
    std::map<std::string, std::string> given;
    for (const auto& [node, order] : survey_.ShareOut()) {
      v1::TraceReport report;
      for (const v1::TraceFile& listed : order.reduce().files()) {
        given[node] += listed.path();
        v1::ReducedTraces::File& file = *report.mutable_reduced()->add_files();
        file.set_path(listed.path());
        file.set_bytes(listed.size());
        file.add_processes()->set_rank(std::stoi(listed.path()));
      }
      TraceSurvey::Outcome outcome;
      if (node == failing) outcome.set_error("it went silent");
      survey_.Add(node, outcome, std::move(report));
    }
    return given;
  }

  std::vector<std::string> Finish() {
    timeline_ = std::move(survey_).Finish();
    std::vector<std::string> places;
    for (const auto& rank : timeline_.ranks())
      places.push_back(absl::StrCat(rank.host(), ":", rank.rank()));
    return places;
  }

  v1::Job job_ = TwoNodes();
  TraceSurvey survey_{job_, {}};
  v1::Timeline timeline_;
};

TEST_F(Survey, HasEachSharedFileReadOnceAndEvensOutTheBytes) {
  List("n0", {{0, 1}, {1, 2}, {2, 3}, {4, 2}});
  List("n1", {{0, 1}, {1, 2}, {2, 3}, {4, 2}, {5, 2}});
  EXPECT_THAT(Read(), ElementsAre(Pair("n0", "24"), Pair("n1", "510")));
  EXPECT_THAT(Read(), IsEmpty());
  EXPECT_THAT(Finish(), ElementsAre("n0:0", "n0:1", "n0:2", "n1:4", "n1:5"));
}

TEST_F(Survey, HandsOnWhatAFailedNodeWasToRead) {
  List("n0", {{0, 1}, {4, 1}, {5, 1}});
  List("n1", {{0, 1}, {4, 1}, {5, 1}, {6, 1}});
  EXPECT_THAT(Read("n1"), ElementsAre(Pair("n0", "04"), Pair("n1", "65")));
  EXPECT_THAT(Read(), ElementsAre(Pair("n0", "5")));
  EXPECT_THAT(Finish(), ElementsAre("n0:0", "n1:4", "n1:5"));
  ASSERT_EQ(timeline_.notes_size(), 2);
  EXPECT_THAT(timeline_.notes(0).message(), HasSubstr("it went silent"));
  EXPECT_EQ(timeline_.notes(1).file(), "6");
}

TEST_F(Survey, CountsAFileThatIsStillGrowingOnce) {
  List("n0", {{4, 2}});
  List("n1", {{4, 1}});
  Read();
  EXPECT_THAT(Finish(), ElementsAre("n1:4"));
  EXPECT_EQ(timeline_.bytes(), 2 * kGigabyte);
}

TEST_F(Survey, DoesNotPlaceRaysWorkersByTheLaunchersRanks) {
  job_.mutable_spec()->add_frameworks(v1::FRAMEWORK_RAY);
  List("n0", {{1, 1}, {5, 1}});
  List("n1", {{1, 1}});
  Read();
  EXPECT_THAT(Finish(), ElementsAre(":1", "n0:5"));
}

}  // namespace
}  // namespace coord::cli
