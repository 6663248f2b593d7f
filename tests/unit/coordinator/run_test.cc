#include "coordinator/run/run.h"

#include "common/rpc/in_process.h"
#include "coordinator/run/planning.h"
#include "tests/unit/support/support.h"

namespace coord {
namespace {

using testing::ElementsAre;
using testing::UnorderedElementsAre;

TEST(Run, GivesBackThePortsOfANodeThatWasNeverSentItsTask) {
  constexpr int kLast = Pacer::kSendsPerTurn;
  EventLoop loop;
  const rpc::Router router;
  rpc::InProcessChannel nowhere(loop, router, {});
  Fleet fleet(loop, absl::Hours(1), {});
  auto job = test::Proto<v1::Job>("run_id: '1-a'");
  for (int i = 0; i <= kLast; ++i) {
    Fleet::Member& member = fleet.Add(absl::StrCat("n", i), "key");
    member.reserved_ports = {1, 2, 3};
    member.control = Fleet::Control(nowhere.Open(rpc::kControl.path));
    *job.mutable_plan()->add_nodes() = test::Proto<v1::NodePlan>(
        absl::StrCat("name: 'n", i, "' ports: [1, 2] ranks {rank: ", i, "}"));
  }
  const TaskBuilder builder =
      test::Must(TaskBuilder::Create(job, std::make_shared<v1::LaunchRequest>()));
  {
    coord::Run run(loop, fleet, job, builder, {}, {.changed = [] {}});
    run.Stop("it is not wanted", /*kill=*/false, /*force=*/false);
  }
  EXPECT_THAT(fleet.Find(absl::StrCat("n", kLast - 1))->reserved_ports, ElementsAre(3));
  EXPECT_THAT(fleet.Find(absl::StrCat("n", kLast))->reserved_ports, UnorderedElementsAre(1, 2, 3));
}

TEST(PrepareTasks, TellsAWantOfPortsFromOtherWantsOfRoom) {
  EventLoop loop;
  Fleet fleet(loop, absl::Hours(1), {});
  Fleet::Member& member = fleet.Add("n1", "key");
  auto job = test::Proto<v1::Job>("plan {nodes {name: 'n1' ranks {}}}");
  const auto request = std::make_shared<v1::LaunchRequest>();
  const absl::Status status = PrepareTasks(fleet, job, request).status();
  EXPECT_TRUE(absl::IsResourceExhausted(status) && AwaitsPorts(status)) << status;
  EXPECT_FALSE(AwaitsPorts(absl::ResourceExhaustedError(status.message())));
  member.reserved_ports = {1, 2, 3};
  EXPECT_EQ(test::Failure(PrepareTasks(fleet, job, request)), "OK");
}

}  // namespace
}  // namespace coord
