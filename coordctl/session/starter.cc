#include "coordctl/session/starter.h"

#include <sys/wait.h>

#include <algorithm>
#include <csignal>

#include "absl/strings/ascii.h"
#include "absl/strings/match.h"
#include "absl/strings/str_join.h"
#include "absl/strings/str_split.h"
#include "common/os/file.h"
#include "common/os/process.h"
#include "common/text/display.h"
#include "common/text/host_list.h"
#include "common/text/host_names.h"

namespace coord::cli {
namespace {

constexpr size_t kKeptBytes = 8 * kKiB;
constexpr size_t kShownLines = 4;
constexpr size_t kLongestLine = 300;

// For sh -c, with the agents' directory as $1.
constexpr char kAgentScript[] = R"(PATH="$1:$PATH"; exec coord-agent --tethered)";

// srun reads these as options for each task. An agent needs the whole of its node's allocation.
constexpr absl::string_view kPerTaskVariables[] = {
    "SLURM_CPUS_PER_",    "SLURM_CPU_BIND",      "SLURM_DISTRIBUTION", "SLURM_EXACT",
    "SLURM_EXCLUSIVE",    "SLURM_GPUS_PER_TASK", "SLURM_GPU_BIND",     "SLURM_HINT",
    "SLURM_LABELIO",      "SLURM_MEM_BIND",      "SLURM_NPROCS",       "SLURM_NTASKS",
    "SLURM_STDERRMODE",   "SLURM_STDOUTMODE",    "SLURM_TRES_BIND",    "SLURM_TRES_PER_TASK",
    "SLURM_UNBUFFEREDIO", "SRUN_CPUS_PER_TASK"};

constexpr std::pair<absl::string_view, absl::string_view> kAdvice[] = {
    {"coord-agent: not found",
     "Install coord's programs there, on PATH or at the same path as here, or use --agent-dir."},
    {"Permission denied (",
     "ssh must get in without a password: use ssh-copy-id, or add your key with ssh-add."},
    {"Host key verification failed", "Connect once with ssh itself, to check the host's key."},
    {"srun: not found", "To run on this host alone, add --local."},
};

}  // namespace

Starter::~Starter() {
  Kill();
  if (running()) waitpid(pid_, nullptr, 0);
}

absl::Status Starter::StartSsh(const RemoteHosts& hosts, const std::string& name) {
  std::vector<std::string> environment = CurrentEnvironment();
  // BatchMode does not reach the ssh for a jump host.
  environment.insert(environment.begin(), "SSH_ASKPASS_REQUIRE=never");
  const int64_t seconds = std::max<int64_t>(absl::ToInt64Seconds(hosts.start_timeout), 1);
  return Start(
      hosts.ssh_command,
      {"-T", "-x", "-o", "BatchMode=yes", "-o", "ClearAllForwardings=yes",
       // With these, an ssh whose host is cut off does not outlive a killed coordctl.
       "-o", absl::StrCat("ConnectTimeout=", seconds), "-o", "ServerAliveInterval=15", "--", name,
       absl::StrCat("exec sh -c ", ShellWord(kAgentScript), " sh ",
                    ShellWord(hosts.agent_directory))},
      std::move(environment));
}

absl::Status Starter::StartSrun(const RemoteHosts& hosts) {
  std::vector<std::string> environment = CurrentEnvironment();
  std::erase_if(environment, [](const std::string& entry) {
    return std::ranges::any_of(
        kPerTaskVariables, [&](absl::string_view name) { return absl::StartsWith(entry, name); });
  });
  return Start("srun",
               {absl::StrCat("--nodes=", hosts.names.size()),
                absl::StrCat("--ntasks=", hosts.names.size()), "--ntasks-per-node=1",
                "--nodelist=" + FoldHostNames(hosts.names), "--overlap", "--cpu-bind=none",
                "--mpi=none", "--input=all", "--export=ALL", "--chdir=/", "--job-name=coord",
                // Ending the job is the coordinator's business, and it grants a grace period.
                "--kill-on-bad-exit=0", "--wait=0", "/bin/sh", "-c", kAgentScript, "sh",
                hosts.agent_directory},
               std::move(environment));
}

absl::Status Starter::Start(const std::string& shell_command, std::vector<std::string> arguments,
                            std::vector<std::string> environment) {
  ASSIGN_OR_RETURN(Pipe input, MakePipe());
  ASSIGN_OR_RETURN(Pipe output, MakePipe());
  arguments.insert(arguments.begin(),
                   {"/bin/sh", "-c", absl::StrCat("exec ", shell_command, " \"$@\""), "sh"});
  ASSIGN_OR_RETURN(pid_, Spawn({std::move(arguments),
                                std::move(environment),
                                {input.read.get(), output.write.get(), output.write.get()}}));
  input_ = std::move(input.write);
  output_ = std::move(output.read);
  fcntl(output_.get(), F_SETFL, O_NONBLOCK);
  watch_.emplace(loop_, output_.get(), [this] { ReadOutput(); });
  return absl::OkStatus();
}

void Starter::Send(absl::string_view line) { WriteAll(input_.get(), line).IgnoreError(); }

void Starter::Kill() {
  if (running()) kill(-pid_, SIGKILL);
}

void Starter::Reap() {
  if (!running() || waitpid(pid_, &wait_status_, WNOHANG) == 0) return;
  pid_ = 0;
  ReadOutput();
}

void Starter::ReadOutput() {
  char block[64 * kKiB];  // All that a pipe holds.
  const ssize_t count = read(output_.get(), block, sizeof block);
  if (count == 0) watch_.reset();
  if (count <= 0) return;
  last_words_.append(block, count);
  for (const absl::string_view line : absl::StrSplit(last_words_, '\n')) NoteLostTask(line);
  last_words_.erase(0, last_words_.size() - std::min(last_words_.size(), kKeptBytes));
}

// As in "srun: error: n2: task 1: Exited with exit code 127", or "srun: error: task 1 launch
// failed". It goes on for the other tasks.
void Starter::NoteLostTask(absl::string_view line) {
  constexpr absl::string_view kError = "srun: error: ";
  const size_t task = line.find(": task");
  if (!absl::StartsWith(line, kError) || task == line.npos) return;
  srun_lost_a_task_ = true;
  if (task < kError.size()) return;
  const auto hosts = ParseHostList(line.substr(kError.size(), task - kError.size()));
  if (hosts.ok()) hosts_lost_by_srun_.insert(hosts->begin(), hosts->end());
}

bool Starter::FailedOn(const std::string& host) const {
  return hosts_lost_by_srun_.empty() ? failed() : hosts_lost_by_srun_.contains(host);
}

std::string Starter::Explanation() const {
  std::vector<std::string> lines;
  for (const absl::string_view raw :
       absl::StrSplit(last_words_, absl::ByAnyChar("\r\n"), absl::SkipWhitespace())) {
    std::string line = Abbreviated(Printable(absl::StripAsciiWhitespace(raw)), kLongestLine);
    if (std::ranges::count(lines, line) == 0) lines.push_back(std::move(line));
  }
  if (lines.size() > kShownLines) lines.erase(lines.begin(), lines.end() - kShownLines);
  if (lines.empty() && !running() && WIFEXITED(wait_status_))
    lines.push_back(absl::StrCat("it ended with status ", WEXITSTATUS(wait_status_)));
  for (const auto& [symptom, advice] : kAdvice) {
    if (absl::StrContains(last_words_, symptom)) lines.emplace_back(advice);
  }
  return absl::StrJoin(lines, "\n    ");
}

}  // namespace coord::cli
