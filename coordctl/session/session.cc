#include "coordctl/session/session.h"

#include <chrono>

#include "common/grpc/lean_openssl.h"
#include "common/grpc/transport.h"
#include "common/os/host.h"
#include "common/os/process.h"
#include "common/renewal/renewing_channel.h"
#include "coordctl/migrate/slurm.h"
#include "coordctl/output/console.h"
#include "coordctl/session/embedded.h"

namespace coord::cli {
namespace {

constexpr std::chrono::seconds kReconnectPatience(120);
constexpr absl::Duration kReconnectDelay = absl::Milliseconds(300);

}  // namespace

absl::Status Session::Configure(const Options& options) {
  // So that the jobs which `launch` runs there can be found.
  if (options.config.empty() && !options.local && InSlurmAllocation(ToMap(CurrentEnvironment()))) {
    Say("in a Slurm allocation; working without a cluster");
    return absl::OkStatus();
  }
  std::string path = options.config.empty() ? GetEnv("COORD_CONFIG") : options.config;
  if (path.empty()) {
    const std::string usual = UserDirectory("XDG_CONFIG_HOME", ".config") + "/coord/config.yaml";
    if (access(usual.c_str(), F_OK) == 0) path = usual;
  }
  if (options.local || path.empty()) {
    Say(options.local ? "" : "no cluster is configured; ", "working on this host alone");
    return absl::OkStatus();
  }
  ASSIGN_OR_RETURN(credentials_, ReadCredentials(path));
  path_ = path;
  address_ = credentials_->coordinator;
  if (const std::string address = GetEnv("COORD_COORDINATOR"); !address.empty()) {
    ASSIGN_OR_RETURN(address_, ParseHostPort(address));
  }
  return absl::OkStatus();
}

absl::Status Session::Connect(const Purpose& purpose) {
  purpose_ = purpose;
  if (!local()) return Dial();
  channel_.reset();
  ASSIGN_OR_RETURN(channel_, OpenEmbedded(loop_, purpose));
  return absl::OkStatus();
}

absl::Status Session::Persist(const Effort& effort) {
  std::optional<std::chrono::steady_clock::time_point> give_up_at;
  if (local()) reached_ = true;  // The coordctl that ran the job may have left just now.
  while (true) {
    absl::Status status = effort.attempt([this] { reached_ = true; });
    if (!absl::IsUnavailable(status)) return status;
    const auto now = std::chrono::steady_clock::now();
    if (std::exchange(reached_, false)) {
      give_up_at = now + kReconnectPatience;
      if (!local()) effort.lost(status);
    }
    if (!give_up_at || now > *give_up_at) return status;
    if (!local()) loop_.RunFor(kReconnectDelay, effort.give_up);
    if (effort.give_up()) return status;
    RETURN_IF_ERROR(Reconnect());
  }
}

absl::Status Session::Dial() {
  const bool first = std::exchange(channel_, nullptr) == nullptr;
  rpc::MakeOpenSslLean();
  const absl::StatusOr<Validity> validity = ValidityOf(credentials_->own.certificate);
  RETURN_IF_ERROR(WithContext(validity.status(), path_));
  const absl::Time now = WallTime();
  if (const absl::Status valid = validity->Check(now); !valid.ok()) {
    return absl::UnauthenticatedError(absl::StrCat(
        path_, ": ", valid.message(), "; an admin can issue another with: coordctl user add"));
  }
  Credentials dialled = *credentials_;
  dialled.coordinator = address_;
  if (!CanSaveRenewal(path_)) {
    if (first && validity->expires - now < validity->lifetime() / 3) {
      Say(path_, " expires at ", FormatUtc(validity->expires),
          ", and cannot be renewed because it is not yours to replace");
    }
    channel_ = rpc::Dial(loop_, dialled);
    return absl::OkStatus();
  }

  const auto save = [this](const KeyPair& renewed) {
    credentials_->own = renewed;
    return SaveRenewal(path_, renewed);
  };
  const auto complain = [](const absl::Status& why) {
    // The command's own call is about to fail in the same way.
    if (!absl::IsUnavailable(why) && !absl::IsPermissionDenied(why)) Say(why.message());
  };
  auto channel = std::make_unique<rpc::RenewingChannel>(
      loop_, std::bind_front(rpc::Dial, std::ref(loop_)), std::move(dialled), *validity,
      rpc::RenewingChannel::Owner{save, complain});
  // Or a short command would be gone before the answer came.
  if (first) loop_.RunUntil([&] { return !channel->renewing(); });
  channel_ = std::move(channel);
  return absl::OkStatus();
}

}  // namespace coord::cli
