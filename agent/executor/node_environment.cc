#include "agent/executor/node_environment.h"

#include <sys/stat.h>
#include <sys/utsname.h>
#include <sys/wait.h>

#include <algorithm>
#include <map>

#include "absl/strings/match.h"
#include "absl/strings/str_split.h"
#include "agent/executor/rank_process.h"
#include "common/job/conventions.h"
#include "common/job/environment_rules.h"
#include "common/job/hccl.h"
#include "common/os/file.h"
#include "common/os/process.h"
#include "common/text/display.h"

namespace coord::executor {
namespace {

using Entries = std::vector<std::string>;  // "NAME=value"

// The shell's own bookkeeping, which no script meant to pass on.
constexpr absl::string_view kOfTheShell[] = {"_", "OLDPWD", "PWD", "SHLVL"};

struct Outcome {
  int wait_status = 0;
  std::string report;  // What it wrote to descriptor 3, where no stray output lands.

  std::string HowItEnded() const {
    return WIFSIGNALED(wait_status) ? absl::StrCat("was killed by signal ", WTERMSIG(wait_status))
                                    : absl::StrCat("failed with status ", WEXITSTATUS(wait_status));
  }
};

// The report is a file, since a pipe would stay open in any daemon that a script starts.
absl::StatusOr<Outcome> Run(std::vector<std::string> arguments, const Entries& environment,
                            absl::string_view input = "") {
  ASSIGN_OR_RETURN(const Fd in, MemoryFile(input));
  ASSIGN_OR_RETURN(const Fd report, MemoryFile(""));
  ASSIGN_OR_RETURN(const pid_t child,
                   Spawn({.arguments = std::move(arguments),
                          .environment = environment,
                          .descriptors = {in.get(), STDERR_FILENO, STDERR_FILENO, report.get()}}));
  Outcome outcome;
  TEMP_FAILURE_RETRY(waitpid(child, &outcome.wait_status, 0));
  lseek(report.get(), 0, SEEK_SET);
  ASSIGN_OR_RETURN(outcome.report, ReadAll(report.get(), kMaxProgramBytes));
  return outcome;
}

std::map<absl::string_view, absl::string_view> ByName(const Entries& entries) {
  std::map<absl::string_view, absl::string_view> values;
  for (const std::string& entry : entries)
    values.insert(absl::StrSplit(entry, absl::MaxSplits('=', 1)));
  for (const absl::string_view name : kOfTheShell) values.erase(name);
  return values;
}

// These count as inherited, so they beat the caller's variables and lose to generated ones.
Variables Difference(const Entries& before, const Entries& after) {
  std::map<absl::string_view, absl::string_view> old = ByName(before);
  Variables changed;
  for (const auto& [name, value] : ByName(after)) {
    const auto previous = old.extract(name);
    if (!previous || previous.mapped() != value)
      AddVariable(changed, v1::ORIGIN_INHERITED, name, value);
  }
  for (const auto& [name, value] : old)
    AddVariable(changed, v1::ORIGIN_INHERITED, name, "").set_unset(true);
  return changed;
}

// As the job file wrote it, since what fills its holes may be secret.
std::string NameOf(const v1::SetupScript& script) {
  return absl::StrCat("the setup script ", Quoted(Spelling(script.words(0))));
}

// Empty if the script is not for this node.
absl::StatusOr<std::string> SourceCommand(const v1::SetupScript& script, RuleEvaluator& evaluator) {
  ASSIGN_OR_RETURN(const std::optional<bool> wanted, evaluator.Holds(script.when()));
  if (wanted != true || script.words().empty()) return "";
  std::vector<std::string> words;
  for (const v1::Template& word : script.words()) {
    ASSIGN_OR_RETURN(RuleEvaluator::Text text, evaluator.Expand(word));
    words.push_back(std::move(text.value));
  }
  if (access(words[0].c_str(), R_OK) != 0) {
    const int error = errno;
    return ErrnoError("cannot read " + NameOf(script), error);
  }
  std::string command = "source";
  for (const std::string& word : words) absl::StrAppend(&command, " ", ShellWord(word));
  return command;
}

// One shell sources them all, so that a script can call the functions of an earlier one. It reports
// a "+" for each that succeeds, and then its variables. Its text stays out of the process list.
absl::StatusOr<Variables> SourceScripts(const v1::Task& task, const NodeProbe& node) {
  RuleEvaluator evaluator(task, std::nullopt, &node);
  if (task.program().setup().empty()) return Variables();
  evaluator.ApplyRulesForSetup();
  std::vector<const v1::SetupScript*> scripts;
  std::string steps;
  for (const v1::SetupScript& script : task.program().setup()) {
    const absl::StatusOr<std::string> command = SourceCommand(script, evaluator);
    RETURN_IF_ERROR(WithContext(command.status(), script.place()));
    if (command->empty()) continue;
    scripts.push_back(&script);
    // Not "source ... || exit", under which bash would ignore the script's own "set -e".
    absl::StrAppend(&steps, *command, "\ncase $? in 0) printf + >&200;; *) exit;; esac\n");
  }
  if (scripts.empty()) return Variables();

  const Entries before = evaluator.Environment();
  const absl::StatusOr<Outcome> outcome =
      Run({"/bin/bash", "--norc", "-s"}, before,
          absl::StrCat("{\n", steps, "/usr/bin/env -0 >&200\n} 200>&3 3>&- </dev/null\n"));
  RETURN_IF_ERROR(WithContext(outcome.status(), "setup"));
  const size_t done = std::min(outcome->report.find_first_not_of('+'), outcome->report.size());
  if (done < scripts.size() || outcome->wait_status != 0) {
    const v1::SetupScript& script = *scripts[std::min(done, scripts.size() - 1)];
    return absl::UnknownError(absl::StrCat(
        script.place(), ": ", NameOf(script), " ",
        outcome->wait_status != 0 ? outcome->HowItEnded()
                                  : "ended the shell that sourced it; use return, not exit"));
  }
  Variables changed =
      Difference(before, absl::StrSplit(outcome->report.substr(done), '\0', absl::SkipEmpty()));
  for (const v1::Variable& variable : changed) {
    if (!absl::EndsWith(variable.value(), "\r")) continue;
    return absl::InvalidArgumentError(absl::StrCat("setup left a carriage return at the end of ",
                                                   variable.name(),
                                                   "; save its scripts with Unix line endings"));
  }
  return changed;
}

// The job's command if that is a Python, and else the one that its scripts would find.
std::string PythonOf(const v1::Program& program) {
  const auto borrowed =
      std::ranges::find(program.variables(), kJobCommandVariable, &v1::Variable::name);
  const std::string& command =
      borrowed == program.variables().end() ? program.arguments(0) : borrowed->value();
  absl::string_view name = absl::string_view(command).substr(command.rfind('/') + 1);
  const bool is_python = absl::ConsumePrefix(&name, "python") &&
                         name.find_first_not_of("0123456789.") == absl::string_view::npos;
  return is_python ? command : "python3";
}

absl::StatusOr<std::string> AskSitePackages(const std::string& python, const Entries& environment) {
  constexpr char kQuestion[] =
      "import os, sysconfig; os.write(3, os.fsencode(sysconfig.get_path('purelib')))";
  ASSIGN_OR_RETURN(const Outcome outcome,
                   Run({"/usr/bin/env", "--", python, "-c", kQuestion}, environment));
  if (outcome.wait_status == 0 && !outcome.report.empty()) return outcome.report;
  const std::string why = outcome.wait_status == 0 ? "gave no answer"
                          : WEXITSTATUS(outcome.wait_status) == kExitNotFound
                              ? "was not found"
                              : outcome.HowItEnded();
  return absl::UnknownError(
      absl::StrCat("cannot tell ${site_packages}: ", Quoted(python), " ", why));
}

// It remembers its answers, so that the node's ranks cost no more than one and all agree.
NodeProbe ProbeThisNode(const v1::Program& program) {
  utsname system{};
  uname(&system);
  NodeProbe node{.architecture = system.machine};
  node.exists = [known = std::map<std::string, bool>()](const std::string& path) mutable {
    const auto [entry, is_new] = known.try_emplace(path);
    if (is_new) entry->second = access(path.c_str(), F_OK) == 0;
    return entry->second;
  };
  node.site_packages = [python = PythonOf(program), by_path = std::map<std::string, std::string>()](
                           const Entries& environment) mutable -> absl::StatusOr<std::string> {
    std::string& directory = by_path[std::string(ByName(environment)["PATH"])];
    if (directory.empty()) {
      ASSIGN_OR_RETURN(directory, AskSitePackages(python, environment));
    }
    return directory;
  };
  return node;
}

bool OnAscendCards(const v1::Task& task) {
  const auto vendor = task.facts().find(fact::kVendor);
  return !task.cards().empty() && vendor != task.facts().end() && vendor->second == "ascend";
}

absl::Status Prepare(v1::Task& task, const NodeProbe& node, const std::string& directory,
                     v1::PreparedEnvironment& prepared) {
  if (task.program().has_umask()) umask(task.program().umask());
  if (chdir(directory.c_str()) != 0) return absl::NotFoundError(CannotEnter(directory, errno));
  ASSIGN_OR_RETURN(*prepared.mutable_variables(), SourceScripts(task, node));
  task.mutable_program()->mutable_variables()->MergeFrom(prepared.variables());
  for (int local = 0; local < task.ranks_size(); ++local) {
    ASSIGN_OR_RETURN(*prepared.add_ranks()->mutable_variables(),
                     RuleEvaluator(task, local, &node).ApplyRules());
    const std::vector<const v1::Variable*> environment =
        ResolveEnvironment({&task.program().variables(), &task.ranks(local).variables(),
                            &prepared.ranks(local).variables()});
    if (OnAscendCards(task)) RETURN_IF_ERROR(CheckHcclVariables(environment));
    // Open MPI drops TCP if it is told both which interfaces to use, our default, and which to
    // avoid.
    if (std::ranges::count(environment, "OMPI_MCA_btl_tcp_if_exclude", &v1::Variable::name) > 0) {
      AddVariable(*prepared.mutable_ranks(local)->mutable_variables(), v1::ORIGIN_DEFAULT,
                  "OMPI_MCA_btl_tcp_if_include", "")
          .set_unset(true);
    }
  }
  return absl::OkStatus();
}

}  // namespace

v1::PreparedEnvironment WorkOutEnvironment(v1::Task task, const Variables& account,
                                           const std::string& directory,
                                           const std::string& upload_directory) {
  NodeProbe node = ProbeThisNode(task.program());
  node.account = account;
  node.upload_directory = upload_directory;
  v1::PreparedEnvironment prepared;
  prepared.set_error(Printable(Prepare(task, node, directory, prepared).message()));
  return prepared;
}

}  // namespace coord::executor
