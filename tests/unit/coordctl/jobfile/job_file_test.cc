#include <map>
#include <set>

#include "absl/strings/str_replace.h"
#include "absl/strings/str_split.h"
#include "common/job/environment_rules.h"
#include "common/os/file.h"
#include "coordctl/request/job_options.h"
#include "tests/unit/support/support.h"

namespace coord::cli {
namespace {

using test::Must;
using testing::ElementsAre;
using testing::HasSubstr;
using testing::Pair;
using Values = std::map<std::string, std::string>;
using Words = std::vector<std::string>;

absl::StatusOr<v1::LaunchRequest> Load(const std::string& path, Words arguments = {},
                                       const Words& inherited = {}) {
  JobOptions options;
  Flags flags("launch", "");
  options.Declare(flags);
  arguments.insert(arguments.begin(), {"-f", path});
  arguments.emplace_back("true");
  testing::internal::CaptureStderr();
  const bool refused = flags.Parse(arguments).has_value();
  const std::string complaint = testing::internal::GetCapturedStderr();
  if (refused) return absl::InvalidArgumentError(complaint);
  return options.MakeRequest(inherited, /*stays_on_this_host=*/true);
}

// What rank 5 gets on a made-up node.
absl::StatusOr<Values> Evaluate(const v1::LaunchRequest& request,
                                const std::string& architecture = "x86_64",
                                const std::set<std::string>& files = {}) {
  v1::Task task;
  *task.mutable_program() = request.program();
  task.add_ranks()->set_rank(5);
  (*task.mutable_facts())[fact::kVendor] = "ascend";
  NodeProbe node{.architecture = architecture,
                 .exists = [&](const std::string& path) { return files.contains(path); },
                 .site_packages = [](const Words&) { return std::string("/site"); }};
  node.upload_directory = "/copy";
  RuleEvaluator evaluator(task, 0, &node);
  RETURN_IF_ERROR(evaluator.ApplyRules().status());
  Values values;
  for (const std::string& entry : evaluator.Environment())
    values.insert(absl::StrSplit(entry, absl::MaxSplits('=', 1)));
  return values;
}

class JobFileTest : public testing::Test {
 protected:
  std::string Write(const std::string& name, const std::string& text) {
    std::string path = directory_.path() + "/" + name;
    EXPECT_TRUE(WriteAll(Must(OpenFile(path, O_WRONLY | O_CREAT | O_TRUNC)).get(), text).ok());
    return path;
  }
  Values Result(const std::string& text, const Words& inherited = {}, const Words& flags = {}) {
    return Must(Evaluate(Must(Load(Write("job.yaml", text), flags, inherited))));
  }
  std::string Refusal(const std::string& text) {
    return test::Failure(Load(Write("job.yaml", text)));
  }

  test::TempDir directory_;
};

TEST_F(JobFileTest, MakesTheSameRequestAsFlags) {
  const std::string text =
      "hosts: [a, 'n[1-2]']\nRanks_Per_Node: 2\nlabel: {rack: 7, row: b}\ncards: [0, 2-3]\n"
      "bind: 0:12 12:12\ngrace: 90\nno-inherit-env: yes\nenv: [A=1]\nunset: B\nchdir: /x\n";
  const Words flags = absl::StrSplit(
      "--hosts|a,n[1-2]|--ranks-per-node|2|--label|rack=7,row=b|--cards|0,2-3|--bind|0:12 12:12|"
      "--grace|90|--no-inherit-env|-e|A=1|--unset|B|--chdir|/x",
      '|');
  const std::string expected = Must(Load(Write("none.yaml", "{}"), flags, {"C=1"})).DebugString();
  for (const std::string& saved :
       {text, "\xEF\xBB\xBF" + absl::StrReplaceAll(text, {{"\n", "\r\n\r\n"}}),
        absl::StrReplaceAll(text, {{"\n", "\r"}}), "---\n" + text + "---\n"}) {
    EXPECT_EQ(Must(Load(Write("job.yaml", saved), {}, {"C=1"})).DebugString(), expected);
  }
}

TEST_F(JobFileTest, FlagsBeatTheFileWhichBeatsItsProfiles) {
  Write("base.yaml", "nodes: 1\nranks: 1\nname: base\nno-inherit-env: true\nlabel: a=1,b=1,c=1");
  const std::string path = Write(
      "job.yaml", "nodes: 2\nranks: 2\nno-inherit-env: false\nlabel: b=2,c=2\ninclude: base.yaml");
  const v1::LaunchRequest request = Must(Load(path, {"-n", "3", "--label", "c=3"}, {"A=1"}));
  EXPECT_EQ(request.spec().name(), "base");
  EXPECT_EQ(request.spec().nodes(), 2);
  EXPECT_EQ(request.spec().ranks(), 3);
  EXPECT_EQ(request.program().variables_size(), 1);
  EXPECT_THAT(request.spec().labels(),
              testing::UnorderedElementsAre(Pair("a", "1"), Pair("b", "2"), Pair("c", "3")));
  EXPECT_EQ(Result("env:\n  A: ${rank}\n  B: ${A}\n  C: 1", {}, {"-e", "A=flag", "--unset", "C"}),
            (Values{{"A", "flag"}, {"B", "flag"}}));
}

TEST_F(JobFileTest, ScalarsPassAsWrittenAndAskNothingOfTheNode) {
  for (const std::string text : {"true", "No", "010", "1.10", "0x1F", "1e3", "12:30", "a  b$"}) {
    const v1::Program program = Must(Load(Write("job.yaml", "env:\n  A: " + text))).program();
    EXPECT_EQ(program.variables(0).value(), text);
    EXPECT_FALSE(DecidesOnNode(program));
  }
}

TEST_F(JobFileTest, FillsHolesInOrder) {
  EXPECT_EQ(Result(R"(env:
  - A: ${B}-${rank}
    B: new
    C: ${B} ${env.low} $${rank} $$ORIGIN ${NONE:-x} ${EMPTY:-y}${NONE:-}
  - EMPTY: {unset: true}
  - D: ${EMPTY:-gone})",
                   {"B=old", "low=1", "EMPTY="}),
            (Values{{"A", "old-5"},
                    {"B", "new"},
                    {"C", "new 1 ${rank} $ORIGIN x y"},
                    {"D", "gone"},
                    {"low", "1"}}));
}

TEST_F(JobFileTest, PathListsGainNoEmptyOrRepeatedEntry) {
  const std::string here = directory_.path();
  EXPECT_EQ(Result(R"(env:
  A: {prepend: [/c, /new], append: [/a, "/z:/z"]}
  B: {append: ["${NONE:-}", "./${rank}:.:../x"]}
  C: {append: "${NONE:-}"}
  LD_PRELOAD: {append: [libm.so.6, lib/own.so]})",
                   {"A=/a:/b:/c", "B="}),
            (Values{{"A", "/c:/new:/a:/b:/z"},
                    {"B", here + "/5:" + here + ":" + here.substr(0, here.rfind('/')) + "/x"},
                    {"LD_PRELOAD", "libm.so.6:" + here + "/lib/own.so"}}));
}

TEST_F(JobFileTest, PathsLeadWhereTheyWouldFromTheFilesDirectory) {
  const std::string top = directory_.path();
  ASSERT_TRUE(MakePrivateDirectory(top + "/a/b/c").ok());
  ASSERT_EQ(symlink("a/b", (top + "/link").c_str()), 0);
  Write("a/b/job.yaml", "env: {L: {append: [../up, '.${rank}', c/../x/]}}");
  for (const auto& [spelling, here] :
       {std::pair("/a/b/c/..", "/a/b"), {"/a//b/.", "/a/b"}, {"/link", "/link"}}) {
    EXPECT_EQ(Must(Evaluate(Must(Load(top + spelling + "/job.yaml"))))["L"],
              absl::StrCat(top, "/a/up:", top, here, "/.5:", top, here, "/x"));
  }
}

TEST_F(JobFileTest, WhatFollowsAPathInAValueStaysAsWritten) {
  const std::string here = directory_.path();
  for (const std::string tail :
       {"/a.yaml --out=s3://bucket/run/", "/logs/", "/", "/a:/b/../c//", "/a,./b/.", ".old"}) {
    EXPECT_EQ(Result("env:\n  A: --cfg=${file_dir}" + tail)["A"],
              absl::StrCat("--cfg=", here, tail));
  }
  for (const std::string name : {"code", "my code"}) {
    ASSERT_TRUE(MakePrivateDirectory(absl::StrCat(here, "/", name)).ok());
    Write(name + "/a", "");
  }
  EXPECT_EQ(Result("upload: code\nenv:\n  A: ${file_dir}/x/../code:${file_dir}/code/ //")["A"],
            "/copy:/copy/ //");
  EXPECT_EQ(Result("upload: my code\nenv:\n  A: ${file_dir}/my code/a //")["A"], "/copy/a //");
}

TEST_F(JobFileTest, NamesTheLineAndTheCause) {
  for (const auto& [text, message] : std::vector<std::pair<std::string, std::string>>{
           {"\nrank-per-node: 2",
            ":2: unknown key 'rank-per-node'; did you mean 'ranks-per-node'?"},
           {"environment: {}", "did you mean 'env'?"},
           {"nodes: two", ":1: nodes: 'two' is not a whole number"},
           {"nodes: 1\nNodes: 2", ":2: 'nodes' is given twice"},
           {"bind: [0, 1]", "bind: one value is needed, not a list"},
           {"env:\n  A: 1\n  A: 2", ":3: 'A' is given twice"},
           {"env:\n  A: null", ":2: A: a value is missing"},
           {"env:\n  A: [1]", ":2: A: a variable takes text"},
           {"env:\n  A: /x:$PATH", ":2: A: no shell reads '$PATH'"},
           {"env:\n  A: ${rnak}", "did you mean 'rank'?"},
           {"env:\n  A: ${rank", "a ${ has no }"},
           {"env:\n  A: {prepand: x}", ":2: unknown key 'prepand'; did you mean 'prepend'?"},
           {"env:\n  A: {append: [${rank}]}", "quote a value that holds ${...}"},
           {"env:\n  A: \"open\n  B: 2\n", "a quote is never closed"},
           {"env:\n  A: !ENV x", "the tag '!ENV'"},
           {"env:\n  A=1\n  B=2", "env takes lines of the form"},
           {"env:\n- export A=1", "'export A' cannot name a variable"},
           {"env:\n- NOT_SET_HERE", "'NOT_SET_HERE' is not set here"},
           {"env:\n- chose: [{A: 1}]", "did you mean 'choose'?"},
           {"env:\n- when: {vendor: ascent}\n  A: 1", "did you mean 'ascend'?"},
           {"env:\n- when: {arch: arm64}\n- A: 1", ":2: this when guards nothing"},
           {"env:\n  choose:\n  - A: 1\n  - A: 2", ":3: this alternative needs a when"},
           {"setup: a.sh && b.sh", "no shell reads this"},
           {"setup: a${rank}.sh", "before ${rank} is known"},
           {"include: nowhere", "there is no profile 'nowhere.yaml' in "},
           {"include: job.yaml", "includes itself"},
           {"nodes: 1\n---\nnodes: 2", ":3: a second document"},
           {"#!/bin/sh\nexport A=1", "expected lines of the form 'key: value'"},
           {"```yaml\nnodes: 1\n```", "remove the Markdown fence"},
           {"name:\u00A0a\nnodes: 1", "line 1 has a no-break space"},
           {"# nothing", "is empty"},
           {",", "is not one YAML document"}}) {
    EXPECT_THAT(Refusal(text), HasSubstr(message)) << text;
  }
}

TEST_F(JobFileTest, RefusesWhatIsPastItsLimits) {
  EXPECT_THAT(Refusal(std::string(kMaxDocumentBytes + 1, '#')), HasSubstr("larger than the limit"));
  EXPECT_THAT(Refusal(std::string(1000, '[') + std::string(1000, ']')), HasSubstr("nested deeper"));
  EXPECT_THAT(Refusal("env: &a [*a]"), HasSubstr("inside itself"));
  std::string aliases = "- &0 [x]\n";
  std::string doubling = "env:\n- A: ${rank}\n";
  for (int i = 0; i < 40; ++i) {
    const std::string previous = absl::StrCat("*", i, ", ");
    absl::StrAppend(&aliases, "- &", i + 1, " [", previous, previous, previous, "x]\n");
    doubling += "- A: ${A}${A}\n";
    Write(absl::StrCat(i, ".yaml"), absl::StrCat("include: ", i + 1, ".yaml"));
  }
  EXPECT_THAT(Refusal(aliases), HasSubstr("counting aliases"));
  EXPECT_THAT(Refusal("include: 0.yaml"), HasSubstr("limit of 32 files"));
  EXPECT_THAT(test::Failure(Evaluate(Must(Load(Write("job.yaml", doubling))))),
              HasSubstr("limit of 2 MiB"));
  EXPECT_EQ(Result("env:\n  A: &a {append: /x}\n  B: *a"), (Values{{"A", "/x"}, {"B", "/x"}}));
}

// tests/e2e/test_job_examples.py runs the examples; these are the hosts that it cannot have.
TEST(Examples, TheRecommenderPreloadsWhatEachKindOfHostHas) {
  const std::string system = "/usr/lib64/libgomp.so.1:/usr/lib64/libstdc++.so.6";
  const std::string gcc = "/usr/local/gcc7.3.0/lib64/libgomp.so.1";
  const std::string own = gcc + ":/usr/local/gcc7.3.0/lib64/libstdc++.so.6";
  const std::string arm = ":/site/scikit_learn.libs/libgomp-d22c30c5.so.1.0.0";
  for (const std::string form : {"rank-table", "chief-ip"}) {
    const v1::LaunchRequest job =
        Must(Load(test::SourcePath("examples/recommender/" + form + ".yaml")));
    EXPECT_EQ(Must(Evaluate(job, "x86_64"))["LD_PRELOAD"], system);
    EXPECT_EQ(Must(Evaluate(job, "x86_64", {gcc}))["LD_PRELOAD"], own);
    EXPECT_EQ(Must(Evaluate(job, "aarch64"))["LD_PRELOAD"], system + arm);
    EXPECT_EQ(Must(Evaluate(job, "aarch64", {gcc}))["LD_PRELOAD"], own + arm);
  }
}

TEST(Examples, TheTensorFlowRanksShareOneListOfCpus) {
  const v1::JobSpec spec =
      Must(Load(test::SourcePath("examples/ascend-tensorflow/job.yaml"))).spec();
  EXPECT_EQ(spec.bind(), v1::BIND_MODE_LISTS);
  EXPECT_THAT(spec.bind_lists(), ElementsAre("48-143"));
}

}  // namespace
}  // namespace coord::cli
