#include <rapidcheck.h>

#include "absl/strings/str_join.h"
#include "absl/strings/str_split.h"
#include "coordctl/migrate/dialect.h"
#include "coordctl/migrate/slurm.h"
#include "coordctl/request/hosts.h"
#include "tests/unit/support/support.h"

namespace coord::cli {
namespace {

using test::Failure;
using test::Proto;
using testing::AllOf;
using testing::EndsWith;
using testing::HasSubstr;
using testing::StartsWith;

// The arguments for launch, or else why there are none.
std::string As(const Dialect& dialect, absl::string_view line,
               const EnvironmentMap& variables = {}) {
  const absl::StatusOr<Arguments> arguments = Translate(
      dialect, absl::StrSplit(line, ' '), variables,
      {{"--ssh"}, {"--local"}, {"--hosts", true}, {"-N,--nodes", true}, {"-e,--env", true}});
  return arguments.ok() ? absl::StrJoin(*arguments, " ") : Failure(arguments);
}

TEST(Torchrun, DefaultsToOneRankOfPython) {
  EXPECT_EQ(As(Torchrun(), "a.py --nnodes 3"),
            "--nodes 1 --ranks-per-node 1 -- python3 -u a.py --nnodes 3");
  EXPECT_THAT(As(Torchrun(), "-m pkg.a", {{"PYTHON_EXEC", "/py"}}), EndsWith("-- /py -u -m pkg.a"));
  EXPECT_THAT(As(Torchrun(), "--no_python a.sh"), EndsWith("1 -- a.sh"));
  EXPECT_EQ(As(Torchrun(), "--hosts a,b --ssh a.py"), "--hosts a,b --ssh -- python3 -u a.py");
}

TEST(Torchrun, TakesEverySpelling) {
  for (const char* line : {"--nnodes 2 --nproc-per-node 4 a", "--nnodes=2:2 --nproc_per_node=4 a",
                           "--nnode=2 --nproc 4 --rdzv_backend c10d --master_port=1 a"}) {
    EXPECT_EQ(As(Torchrun(), line), "--nodes 2 --ranks-per-node 4 -- python3 -u a") << line;
  }
  EXPECT_THAT(As(Torchrun(), "--standalone --nproc-per-node gpu a"),
              StartsWith("--nodes 1 --cards-per-rank 1 --local --"));
}

TEST(Torchrun, FlagsBeatVariables) {
  EXPECT_EQ(As(Torchrun(), "--nnodes 3 a",
               {{"PET_NNODES", "1:2"},
                {"PET_NPROC_PER_NODE", "8"},
                {"PET_NO_PYTHON", "1"},
                {"PET_MODULE", "0"}}),
            "--nodes 3 --ranks-per-node 8 -- a");
}

TEST(Torchrun, RefusesACommandThatIsMeantForEveryNode) {
  for (const char* flag : {"--node-rank 0", "--master-addr h1", "--rdzv-endpoint h1:29400"}) {
    EXPECT_THAT(As(Torchrun(), absl::StrCat("--nnodes 2 ", flag, " a")),
                AllOf(StartsWith(flag), HasSubstr("run this once")));
    EXPECT_THAT(As(Torchrun(), absl::StrCat("--hosts h1,h2 ", flag, " a")), StartsWith(flag));
    EXPECT_THAT(As(Torchrun(), absl::StrCat(flag, " a")), StartsWith("--nodes 1"));
  }
  EXPECT_THAT(As(Torchrun(), "--node_rank=1 a"), StartsWith("--node_rank 1: "));
  EXPECT_THAT(As(Torchrun(), "a", {{"PET_NNODES", "2"}, {"PET_NODE_RANK", "0"}}),
              StartsWith("PET_NODE_RANK=0: "));
}

TEST(Torchrun, RefusesByName) {
  for (const char* flag : {"--nnodes 1:4", "--nproc-per-node cpu", "-r 3", "--log-dir x",
                           "--run-path", "--nnodes x"}) {
    EXPECT_THAT(As(Torchrun(), absl::StrCat(flag, " a")), StartsWith(absl::StrCat(flag, ": ")));
  }
  EXPECT_THAT(As(Torchrun(), "--rdzv x a"), StartsWith("'--rdzv' is not supported"));
  EXPECT_THAT(As(Torchrun(), "--nnodes"), HasSubstr("takes 1 value"));
  EXPECT_THAT(As(Torchrun(), "--standalone"), HasSubstr("nothing to run"));
}

TEST(Mpirun, TranslatesOpenMpi) {
  EXPECT_EQ(
      As(Mpirun(),
         "--allow-run-as-root -np 6 -H a:4,b -bind-to none -map-by slot -x A=1 -x SET -x UNSET "
         "-mca btl ^openib --tag-output app -np 2",
         {{"SET", "secret"}}),
      "--ranks 6 --framework mpi --mpi-optional --bind none --env A=1 --env SET "
      "--env OMPI_MCA_btl=^openib --hosts a:4,b:1 -- app -np 2");
  EXPECT_THAT(As(Mpirun(), "-H a,a,b app"), HasSubstr("--no-prefix --hosts a:1,a:1,b:1 --"));
  EXPECT_THAT(As(Mpirun(), "-n 1 -env A 1 --env B=2 app"), EndsWith("--env A=1 --env B=2 -- app"));
  EXPECT_THAT(As(Mpirun(), "-N 2 app"), StartsWith("--ranks-per-node 2 "));
  EXPECT_THAT(As(Mpirun(), "--map-by ppr:8:node app"), HasSubstr("--ranks-per-node 8 "));
  EXPECT_THAT(As(Mpirun(), "-n 1 --mca plm_rsh_args -p22 app"),
              EndsWith("--ssh-command ssh -p22 -- app"));
}

TEST(Mpirun, LosesNothingOfARepeatedFlag) {
  EXPECT_THAT(As(Mpirun(), "-H localhost -H b app"), EndsWith("--hosts localhost,b -- app"));
  EXPECT_THAT(As(Mpirun(), "-H a:2 --host b,a app"), EndsWith("--hosts a:2,b:1,a:1 -- app"));
  EXPECT_THAT(As(Mpirun(), "--hostfile a -f b app"), HasSubstr("more than one host file"));
  EXPECT_THAT(As(Mpirun(), "-n 1 --mca btl self --mca pml ob1 --mca btl tcp app"),
              StartsWith("--mca btl tcp: that parameter is set twice"));
}

TEST(Mpirun, TranslatesMpichAndHorovod) {
  EXPECT_EQ(As(Mpirun(), "-n 4 -ppn 2 -f hosts -wdir /w -genv A 1 -iface ib0 -l app"),
            "--ranks 4 --ranks-per-node 2 --hostfile hosts --chdir /w --framework mpi "
            "--mpi-optional --env A=1 --interface ib0 -- app");
  EXPECT_EQ(As(Horovodrun(), "-np 4 -H localhost:4 --gloo --fusion-threshold-mb 2 app"),
            "--ranks 4 --framework horovod-gloo --env HOROVOD_FUSION_THRESHOLD=2097152 "
            "--hosts localhost:4 --local -- app");
  EXPECT_THAT(As(Horovodrun(), "-np 2 -p 2222 -i my;key app"),
              AllOf(HasSubstr("--framework horovod "), HasSubstr("ssh -p 2222 -i 'my;key' --")));
}

TEST(Mpirun, RefusesByName) {
  for (const char* flag : {"--map-by node", "--map-by slot:PE=4", "--bind-to socket", "--min-np 2",
                           "--rankfile r", "--network-interface a,b", "-launcher pbs"}) {
    EXPECT_THAT(As(Mpirun(), absl::StrCat("-np 2 ", flag, " a")),
                StartsWith(absl::StrCat(flag, ": ")));
  }
  EXPECT_THAT(As(Mpirun(), "-np 2 --xterm 1 a"), StartsWith("'--xterm' is not supported"));
  EXPECT_THAT(As(Mpirun(), "-np 1 a : -np 1 b"), StartsWith("':' is not supported"));
  EXPECT_THAT(As(Mpirun(), "a"), HasSubstr("-np N"));
}

TEST(Slurm, TasksAreSlots) {
  EnvironmentMap job = {{"SLURM_JOB_ID", "7"},
                        {"SLURM_JOB_NODELIST", "n[09-10],m"},
                        {"SLURM_TASKS_PER_NODE", "4(x2),1"}};
  EXPECT_THAT(As(Mpirun(), "a", job), EndsWith("--hosts n09:4,n10:4,m:1 -- a"));
  EXPECT_THAT(As(Mpirun(), "-np 2 --local a", job), EndsWith("--no-prefix --local -- a"));
  for (const char* wrong : {"4(x2)", "4(x4000000000)", "x", ""}) {
    job["SLURM_TASKS_PER_NODE"] = wrong;
    EXPECT_THAT(Failure(SlurmSlots(job)), HasSubstr("does not describe")) << wrong;
  }
}

std::string Shape(const v1::JobSpec& spec) {
  std::vector<std::string> hosts(spec.hosts().begin(), spec.hosts().end());
  for (int i = 0; i < spec.pins_size(); ++i) absl::StrAppend(&hosts[i], ":", spec.pins(i).ranks());
  return absl::StrJoin(hosts, ",");
}

std::string FromFile(absl::string_view text) {
  v1::JobSpec spec;
  const absl::Status status = SetHostFile(text, spec);
  return status.ok() ? Shape(spec) : Failure(status);
}

std::string Fitted(absl::string_view hosts, const std::string& asked = "") {
  auto spec = Proto<v1::JobSpec>(asked);
  absl::Status status = SetHostList(hosts, spec);
  if (status.ok()) status = FitToSlots(spec);
  return status.ok() ? Shape(spec) : Failure(status);
}

TEST(HostFile, ReadsEverySyntaxAlike) {
  for (const char* text : {"n1 slots=2 max_slots=8\nn2 slots=2\n", "n1:2\nn2:2", "n[1-2] slots=2",
                           "n1\nn2\nn1\nn2\n", "n1 max-slots=2\nn2 : 2 # spare\n",
                           "\xEF\xBB\xBF# ours\r\n\r\n\tn1\tSlots = 2\r\nn2 slots=2\r\n"}) {
    EXPECT_EQ(FromFile(text), "n1:2,n2:2") << text;
  }
  EXPECT_EQ(FromFile("gpu[09-10],z\n10.0.0.1\n"), "gpu09,gpu10,z,10.0.0.1");
}

TEST(HostFile, NamesTheLineThatIsWrong) {
  for (const char* line :
       {"b 4", "b,4", "b", "b slots=0", "b slots=x", "b:2 slots=2", "slots=2", "b slots=2 port=22",
        "me@b:2", "10.0.0.2 b slots=2", "b:2000", "b;c:1"}) {
    EXPECT_THAT(FromFile(absl::StrCat("a slots=2\n\n", line)), StartsWith("line 3: ")) << line;
  }
  EXPECT_THAT(FromFile("$ cat hosts\na\n"), StartsWith("line 1: "));
  EXPECT_EQ(FromFile("# none\n"), "no host is listed");
}

TEST(Slots, AreLimits) {
  EXPECT_EQ(Fitted("a:4, n[1,3]:2"), "a:4,n1:2,n3:2");
  EXPECT_EQ(Fitted("a:4,b:4,c:4", "ranks: 6"), "a:4,b:2");
  EXPECT_EQ(Fitted("a:4,b:4,c:4", "ranks: 6 exclude: 'a'"), "b:4,c:2");
  EXPECT_EQ(Fitted("a:4,b:2,c:4", "nodes: 2"), "a:4,b:2");
  EXPECT_EQ(Fitted("a:4,b:2,c:1", "ranks: 4 ranks_per_node: 2"), "a,b");
  EXPECT_EQ(Fitted("a:4,b:2", "ranks_per_node: 3"), "b would run 3 ranks, and it has 2 slots");
  EXPECT_THAT(Fitted("a:4,b:2", "ranks: 7"), HasSubstr("more than the hosts' 6 slots"));
  EXPECT_EQ(Fitted("a,b,a"), "a is listed twice");
}

TEST(Slots, TakeRanksThatDoNotDivideEvenly) {
  EXPECT_EQ(Fitted("a:4,b:3", "nodes: 2 ranks: 7"), "a:4,b:3");
  EXPECT_EQ(Fitted("a:3,b:8,c:8,d:8", "nodes: 3 ranks: 10"), "a:3,b:4,c:3");
  EXPECT_EQ(Fitted("a:8,b:2", "nodes: 2 ranks: 7"), "b would run 3 ranks, and it has 2 slots");
  EXPECT_THAT(Fitted("a:3,b:3", "nodes: 2 ranks: 7"), HasSubstr("do not spread evenly"));
}

TEST(Slots, GiveExactlyTheRanksAskedFor) {
  EXPECT_TRUE(rc::check([] {
    v1::JobSpec spec;
    uint32_t total = 0;
    for (int host = *rc::gen::inRange(1, 9); host > 0; --host) {
      spec.add_hosts(absl::StrCat("n", host));
      spec.add_pins()->set_ranks(*rc::gen::inRange(1, 9));
      total += spec.pins().rbegin()->ranks();
    }
    const v1::JobSpec slots = spec;
    const uint32_t asked = *rc::gen::inRange(1U, total + 1);
    spec.set_ranks(asked);
    RC_ASSERT(FitToSlots(spec).ok());
    uint32_t given = 0;
    for (int i = 0; i < spec.pins_size(); ++i) {
      RC_ASSERT(spec.pins(i).ranks() >= 1U && spec.pins(i).ranks() <= slots.pins(i).ranks());
      given += spec.pins(i).ranks();
    }
    RC_ASSERT(given == asked);
  }));
}

}  // namespace
}  // namespace coord::cli
