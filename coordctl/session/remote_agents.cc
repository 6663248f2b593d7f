#include "coordctl/session/remote_agents.h"

#include <algorithm>
#include <csignal>

#include "absl/strings/escaping.h"
#include "agent/node/network.h"
#include "common/flags/flags.h"
#include "common/os/host.h"
#include "common/text/display.h"
#include "coord/v1/invitation.pb.h"

namespace coord::cli {
namespace {

// After one host has failed, so that the message can name the others that do.
constexpr absl::Duration kSettleTime = absl::Milliseconds(500);
constexpr absl::Duration kLeaveTime = absl::Seconds(5);

std::string AsLine(const v1::Invitation& invitation) {
  return absl::Base64Escape(invitation.SerializeAsString()) + "\n";
}

}  // namespace

RemoteAgents::RemoteAgents(EventLoop& loop, Coordinator& coordinator, RemoteHosts hosts)
    : loop_(loop),
      coordinator_(coordinator),
      hosts_(std::move(hosts)),
      child_exited_(loop, SIGCHLD, [this] { std::ranges::for_each(starters_, &Starter::Reap); }) {}

RemoteAgents::~RemoteAgents() { HangUp(); }

void RemoteAgents::HangUp() {
  for (size_t i = 0; i < starters_.size(); ++i) {
    starters_[i].HangUp();
    // There is no agent to wait for at its other end, or none that could say that it has left.
    if (through_ssh() && !HasConnected(hosts_.names[i])) starters_[i].Kill();
  }
  loop_.RunFor(kLeaveTime, [this] { return std::ranges::none_of(starters_, &Starter::running); });
}

absl::Status RemoteAgents::Start(bool whole_topology) {
  absl::Status status = StartUnlessInterrupted(whole_topology);
  if (signal_ == 0) return status;
  // The signal has its usual effect, but not before any ssh that is still dialling has gone.
  HangUp();
  std::signal(signal_, SIG_DFL);  // A shell starts background commands with SIGINT ignored.
  std::raise(signal_);
  return absl::CancelledError("interrupted");
}

absl::Status RemoteAgents::StartUnlessInterrupted(bool whole_topology) {
  const SignalWatch interrupt(loop_, SIGINT, [this] { signal_ = SIGINT; });
  const SignalWatch terminate(loop_, SIGTERM, [this] { signal_ = SIGTERM; });
  RaiseOpenFileLimit();
  // First, so that the keys are made while the connections are.
  if (through_ssh()) {
    for (const std::string& name : hosts_.names)
      RETURN_IF_ERROR(starters_.emplace_back(loop_).StartSsh(hosts_, name));
  } else {
    RETURN_IF_ERROR(starters_.emplace_back(loop_).StartSrun(hosts_));
  }
  RETURN_IF_ERROR(Invite(whole_topology));
  return AwaitAgents();
}

absl::Status RemoteAgents::Invite(bool whole_topology) {
  ASSIGN_OR_RETURN(const KeyPair authority, CreateAuthority());
  ASSIGN_OR_RETURN(const KeyPair own, IssueKeyPair(authority, Role::kCoordinator, kCoordinatorName,
                                                   {kCoordinatorName}));
  ASSIGN_OR_RETURN(server_, rpc::Listen(loop_, coordinator_.router(),
                                        {hosts_.listen_address, hosts_.listen_port},
                                        authority.certificate, own));
  v1::Invitation invitation;
  invitation.set_version(kVersion);
  invitation.set_port(server_->port());
  invitation.set_authority_pem(authority.certificate);
  invitation.set_whole_topology(whole_topology);
  if (hosts_.listen_address == "::" || hosts_.listen_address == "0.0.0.0") {
    ASSIGN_OR_RETURN(const v1::NodeInfo here, agent::DescribeNetwork("", "127.0.0.1"));
    for (const v1::NetworkAddress& address : here.addresses())
      invitation.add_addresses(address.address());
  } else {
    invitation.add_addresses(hosts_.listen_address);
  }

  if (!through_ssh()) {
    invitation.set_join_secret(RandomHex(24));
    coordinator_.gatekeeper().AllowJoining(authority, invitation.join_secret());
    starters_[0].Send(AsLine(invitation));
    return absl::OkStatus();
  }
  for (size_t i = 0; i < starters_.size(); ++i) {
    ASSIGN_OR_RETURN(const KeyPair node, IssueKeyPair(authority, Role::kNode, hosts_.names[i]));
    ASSIGN_OR_RETURN(const Identity identity, IdentityOf(node.certificate));
    coordinator_.AddLocalNode(identity);
    invitation.set_key_pem(node.private_key);
    invitation.set_certificate_pem(node.certificate);
    starters_[i].Send(AsLine(invitation));
  }
  return absl::OkStatus();
}

bool RemoteAgents::HasConnected(const std::string& name) {
  const v1::NodeState state = coordinator_.StateOf(name);
  return state == v1::NODE_STATE_DISCOVERING || state == v1::NODE_STATE_READY;
}

absl::Status RemoteAgents::AwaitAgents() {
  auto unready = hosts_.names.begin();
  const auto all_ready = [&] {
    while (unready != hosts_.names.end() && coordinator_.StateOf(*unready) == v1::NODE_STATE_READY)
      ++unready;
    return unready == hosts_.names.end();
  };
  const auto any_failed = [this] { return std::ranges::any_of(starters_, &Starter::failed); };
  // A large launch may take long, as long as it gets on. Discovery has deadlines of its own.
  for (size_t connected = 0;;) {
    loop_.RunFor(hosts_.start_timeout, [&] { return signal_ != 0 || all_ready() || any_failed(); });
    if (signal_ != 0) return absl::OkStatus();
    if (any_failed()) break;
    if (all_ready()) return absl::OkStatus();
    const size_t before = std::exchange(
        connected,
        std::ranges::count_if(hosts_.names, std::bind_front(&RemoteAgents::HasConnected, this)));
    if (connected == before && connected < hosts_.names.size()) break;
  }
  return Failure();
}

absl::Status RemoteAgents::Failure() {
  const bool timed_out = std::ranges::none_of(starters_, &Starter::failed);
  if (!timed_out) loop_.RunFor(kSettleTime, [] { return false; });
  const std::string silence =
      absl::StrCat("no answer in ", FormatElapsed(hosts_.start_timeout), " (see --start-timeout)");
  std::vector<std::string> missing;
  std::vector<std::string> causes;
  for (size_t i = 0; i < hosts_.names.size(); ++i) {
    const std::string& name = hosts_.names[i];
    const Starter& starter = starters_[through_ssh() ? i : 0];
    if (HasConnected(name) || (!timed_out && !starter.FailedOn(name))) continue;
    missing.push_back(name);
    if (!through_ssh()) continue;
    const std::string said = starter.Explanation();
    causes.push_back(absl::StrCat(name, ": ", said.empty() ? silence : said));
  }
  if (!through_ssh()) {
    const std::string said = starters_[0].Explanation();
    causes.push_back(said.empty() ? silence : said);
  }
  return absl::FailedPreconditionError(
      absl::StrCat("cannot start an agent through ", through_ssh() ? "ssh" : "srun", " on ",
                   JoinSome(missing), "\n  ", JoinSome(causes, "\n  ", 4)));
}

}  // namespace coord::cli
