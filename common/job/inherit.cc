#include "common/job/inherit.h"

#include <algorithm>
#include <span>

#include "absl/strings/match.h"
#include "absl/strings/strip.h"

namespace coord {
namespace {

// These describe the caller's process, or its place under another launcher.
constexpr absl::string_view kOfThisProcess[] = {"_",
                                                "OLDPWD",
                                                "PWD",
                                                "SHLVL",
                                                "COORD_*",
                                                "PMI_*",
                                                "PMIX_*",
                                                "OMPI_COMM_WORLD_*",
                                                "SLURM_LOCALID",
                                                "SLURM_NODEID",
                                                "SLURM_NTASKS",
                                                "SLURM_PROCID",
                                                "NOTIFY_SOCKET"};

// These describe the caller's host, account or login session.
constexpr absl::string_view kOfThisHost[] = {"HOME",
                                             "LOGNAME",
                                             "MAIL",
                                             "SHELL",
                                             "USER",
                                             "SUDO_*",
                                             "HOST",
                                             "HOSTNAME",
                                             "TMPDIR",
                                             "COLUMNS",
                                             "LINES",
                                             "DISPLAY",
                                             "WAYLAND_DISPLAY",
                                             "XAUTHORITY",
                                             "DBUS_*",
                                             "SSH_*",
                                             "STY",
                                             "TMUX*",
                                             "XDG_RUNTIME_DIR",
                                             "XDG_SESSION_*",
                                             "KRB5CCNAME",
                                             "INVOCATION_ID",
                                             "JOURNAL_STREAM",
                                             "KUBERNETES_*",
                                             "SLURM_*",
                                             "CUDA_VISIBLE_DEVICES",
                                             "NVIDIA_VISIBLE_DEVICES",
                                             "ASCEND_VISIBLE_DEVICES",
                                             "ASCEND_RT_VISIBLE_DEVICES",
                                             "HCCL_IF_IP",
                                             "VLLM_HOST_IP"};

bool Matches(absl::string_view name, std::span<const absl::string_view> patterns) {
  return std::ranges::any_of(patterns, [name](absl::string_view pattern) {
    return absl::ConsumeSuffix(&pattern, "*") ? absl::StartsWith(name, pattern) : name == pattern;
  });
}

}  // namespace

bool Travels(absl::string_view name, bool stays_on_this_host) {
  return !name.empty() && !Matches(name, kOfThisProcess) &&
         (stays_on_this_host || !Matches(name, kOfThisHost));
}

}  // namespace coord
