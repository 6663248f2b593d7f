// coordctl: launches jobs and looks at them, on a cluster or on this host alone.
#include <fcntl.h>

#include <algorithm>
#include <csignal>

#include "absl/strings/match.h"
#include "common/flags/man_page.h"
#include "common/job/conventions.h"
#include "common/text/display.h"
#include "common/text/suggestion.h"
#include "common/text/table.h"
#include "coordctl/commands/command.h"
#include "coordctl/commands/foreign.h"
#include "coordctl/completion/completion.h"
#include "coordctl/output/console.h"

namespace coord::cli {
namespace {

constexpr int kExitError = 2;

struct Entry {
  const char* name;
  const char* summary;
  std::unique_ptr<Command> (*make)();
  int error_status = kExitError;
  const Dialect& (*dialect)() = nullptr;  // If its arguments are another launcher's.
};

constexpr Entry kCommands[] = {
    {"launch", "Run a command as the ranks of a job", MakeLaunch, kExitLauncherError},
    {"torchrun", "Launch, with torchrun's flags", MakeLaunch, kExitLauncherError, Torchrun},
    {"mpirun", "Launch, with the flags of Open MPI or MPICH", MakeLaunch, kExitLauncherError,
     Mpirun},
    {"horovodrun", "Launch, with horovodrun's flags", MakeLaunch, kExitLauncherError, Horovodrun},
    {"jobs", "List active and recent jobs", MakeJobs},
    {"status", "Show a job, its ranks, and why it failed", MakeStatus},
    {"logs", "Print a job's output", MakeLogs},
    {"wait", "Wait for a job to end", MakeWait, kExitLauncherError},
    {"stop", "Stop a job: TERM, its grace period, then KILL", MakeStop},
    {"nodes", "List the nodes", MakeNodes},
    {"drain", "Keep new jobs off nodes or cards", MakeDrain},
    {"undrain", "Let drained or quarantined nodes or cards back", MakeUndrain},
    {"health", "Show faults and what to do about them, live or from saved logs", MakeHealth},
    {"topo", "Show cards, CPUs and links, live or from saved output", MakeTopo},
    {"timeline", "Show where a job's time goes, from profilers' traces", MakeTimeline},
    {"ranktable generate", "Make an HCCL rank table, live or from hccn.conf",
     MakeRankTableGenerate},
    {"ranktable validate", "Check a rank table against HCCL's rules", MakeRankTableValidate},
    {"check", "Find the faulty card, link or host, and keep jobs off it", MakeCheck},
    {"bench", "Time the collectives over a sweep of sizes, and check their values", MakeBench},
    {"events", "Show who did what, and why coord did", MakeEvents},
    {"backup", "Copy the coordinator's state to a directory", MakeBackup},
    {"user add", "Issue a credential for a user or another admin", MakeUserAdd},
    {"user list", "List the credentials", MakeUserList},
    {"user revoke", "Revoke a user's credentials, and end their calls", MakeUserRevoke},
    {"token create", "Print a new token that lets hosts join", MakeTokenCreate},
    {"token list", "List the join tokens", MakeTokenList},
    {"token revoke", "Revoke a join token", MakeTokenRevoke},
    {"completion", "Print the completion script for a shell", MakeCompletion},
    {"version", "Print the version", MakeVersion},
};

// Whether `word` starts commands of two words.
bool IsGroup(const std::string& word) {
  return std::ranges::any_of(
      kCommands, [&](const Entry& entry) { return absl::StartsWith(entry.name, word + " "); });
}

// Of the commands that start with `prefix`.
std::string Overview(absl::string_view prefix = "") {
  std::vector<std::vector<std::string>> rows;
  for (const Entry& entry : kCommands) {
    if (absl::StartsWith(entry.name, prefix)) rows.push_back({"", entry.name, entry.summary});
  }
  return absl::StrCat("Commands:\n", FormatTable(std::move(rows)),
                      "\nSee coordctl COMMAND --help for more.");
}

std::string NoSuchCommand(const std::string& name, absl::string_view group) {
  std::vector<std::string> names;
  for (const Entry& entry : kCommands) names.emplace_back(entry.name);
  const std::string meant = DidYouMean(name, names);
  return absl::StrCat("there is no command ", Quoted(name),
                      meant.empty() ? "\n" + Overview(group) : meant);
}

std::vector<Grammar> Grammars(const Flags& outer, Context& context) {
  std::vector<Grammar> grammars = {{.options = outer.options()}};
  for (const Entry& entry : kCommands) {
    const std::unique_ptr<Command> command = entry.make();
    Flags flags(entry.name, entry.summary);
    if (entry.dialect != nullptr) DeclareForCompletion(entry.dialect(), flags);
    command->Declare(flags, context);
    context.DeclareConnection(flags);
    grammars.push_back({entry.name, entry.summary, flags.options(), entry.make == MakeLaunch});
  }
  return grammars;
}

int Run(const Entry& entry, std::vector<std::string> arguments, const Flags& outer,
        Context& context) {
  const std::unique_ptr<Command> command = entry.make();
  Flags flags(absl::StrCat("coordctl ", entry.name), absl::StrCat(entry.summary, "."));
  flags.Continue(outer);
  command->Declare(flags, context);
  context.DeclareConnection(flags);
  if (entry.dialect != nullptr && arguments == Arguments{kManPageFlag}) {
    flags.SetFooter(Describe(entry.dialect()));
  } else if (entry.dialect != nullptr) {
    if (const auto status = TranslateForLaunch(entry.dialect(), flags, context, arguments))
      return *status;
  } else if (entry.make == MakeLaunch && RefuseForeignFlag(flags, arguments)) {
    return entry.error_status;
  }
  if (const auto status = flags.Parse(std::move(arguments), entry.error_status)) return *status;
  if (entry.make == MakeLaunch) WarnOfLauncher(*flags.rest());
  const absl::StatusOr<int> result = command->Run(context);
  if (result.ok()) return *result;
  if (absl::IsAborted(result.status())) return kExitSignalBase + SIGPIPE;
  Say(result.status().message());
  return entry.error_status;
}

int Main(std::vector<std::string> arguments) {
  // If the caller closed one of these, our next file would take its place and be written to.
  for (int fd = 0; fd <= STDERR_FILENO; ++fd) {
    if (fcntl(fd, F_GETFD) < 0) open("/dev/null", O_RDWR);
  }
  Context context;
  std::vector<std::string> words;
  Flags flags(
      "coordctl",
      "Launches training jobs and finds out why they fail, on a cluster or on this host alone.");
  context.DeclareConnection(flags);
  context.DeclareFormat(flags);
  flags.Rest("COMMAND ...", words);
  flags.SetFooter(Overview());
  if (const std::optional<int> status = flags.Parse(std::move(arguments))) return *status;
  if (!words.empty() && words[0] == "__complete") {
    words.erase(words.begin());
    return Print(Complete(Grammars(flags, context), words)).ok() ? 0 : kExitError;
  }
  if (!words.empty() && words[0] == "help") {
    words.erase(words.begin());
    words.emplace_back("--help");
    return Main(std::move(words));
  }
  const std::string group = !words.empty() && IsGroup(words[0]) ? words[0] + " " : "";
  if (!group.empty()) {
    if (words.size() == 1 || words[1] == "--help" || words[1] == "-h")
      return Print(Overview(group) + "\n").ok() ? 0 : kExitError;
    words[1].insert(0, group);
    words.erase(words.begin());
  }

  const auto* entry = std::ranges::find(kCommands, words.empty() ? "" : words[0], &Entry::name);
  if (entry != std::end(kCommands)) {
    const int status = Run(*entry, {words.begin() + 1, words.end()}, flags, context);
    // The kernel closes a connection at once, and gRPC would take milliseconds over it.
    if (!context.session.local()) _exit(status);
    return status;
  }
  Say(words.empty() ? "a command is needed\n" + Overview() : NoSuchCommand(words[0], group));
  return kExitError;
}

}  // namespace
}  // namespace coord::cli

int main(int argc, char** argv) { return coord::cli::Main({argv + 1, argv + argc}); }
