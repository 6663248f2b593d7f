#include "common/renewal/renewing_channel.h"

#include <algorithm>

#include "common/rpc/access_methods.h"
#include "common/rpc/agent_methods.h"

namespace coord::rpc {
namespace {

constexpr absl::Duration kLongestRetryDelay = absl::Seconds(10);

template <typename Stream>
std::shared_ptr<void> Hold(Stream stream) {
  return std::make_shared<Stream>(std::move(stream));
}

}  // namespace

RenewingChannel::RenewingChannel(EventLoop& loop, Dialer dial, Credentials credentials,
                                 const Validity& validity, Owner owner)
    : dial_(std::move(dial)),
      credentials_(std::move(credentials)),
      validity_(validity),
      owner_(std::move(owner)),
      timer_(loop, [this] { Tick(); }) {
  connections_.push_back({dial_(credentials_)});
  Tick();
}

std::shared_ptr<Call> RenewingChannel::Open(const std::string& method) {
  // The timer knows nothing of a clock that has jumped, or of a host that has slept.
  if (!overdue_ && validity_.IsDueForRenewal(WallTime())) timer_.Start(absl::ZeroDuration());
  Connection& current = connections_.back();
  // Only when the vector would grow, so that this takes constant time on average.
  if (current.calls.size() == current.calls.capacity())
    std::erase_if(current.calls, std::mem_fn(&std::weak_ptr<Call>::expired));
  std::shared_ptr<Call> call = current.channel->Open(method);
  current.calls.push_back(call);
  return call;
}

absl::Duration RenewingChannel::Period() const {
  return std::clamp(validity_.lifetime() / 20, absl::Milliseconds(250), absl::Hours(1));
}

void RenewingChannel::Tick() {
  if (renewing()) return;
  connections_.remove_if([this](const Connection& connection) {
    return &connection != &connections_.back() &&
           std::ranges::all_of(connection.calls, &std::weak_ptr<Call>::expired);
  });
  overdue_ = validity_.IsDueForRenewal(WallTime());
  if (!overdue_) return timer_.Start(Period());
  if (const absl::Status asked = Ask(); !asked.ok()) Conclude(asked);
}

absl::Status RenewingChannel::Ask() {
  ASSIGN_OR_RETURN(const std::string public_key, PublicKeyOf(credentials_.own.private_key));
  ASSIGN_OR_RETURN(const Identity identity, IdentityOf(credentials_.own.certificate));
  const auto answered = [this](const auto& response) {
    Conclude(response.ok() ? Adopt(response->certificate_pem()) : response.status());
  };
  absl::Status valid = validity_.Check(WallTime());
  if (valid.ok()) {
    v1::RenewRequest request;
    request.set_public_key_pem(public_key);
    attempt_ =
        Hold(StartUnary(*connections_.back().channel,
                        identity.role == Role::kNode ? kRenewNode : kRenew, request, answered));
    return absl::OkStatus();
  }

  if (!owner_.join_secret) return valid;
  const absl::StatusOr<std::string> secret = owner_.join_secret();
  RETURN_IF_ERROR(WithContext(secret.status(), valid.message()));
  v1::JoinRequest request;
  request.set_name(identity.name);
  request.set_public_key_pem(public_key);
  connections_.push_front({dial_({credentials_.coordinator, credentials_.authority, {}, *secret})});
  attempt_ = Hold(StartUnary(
      *connections_.front().channel, kJoin, request,
      [answered, valid](const absl::StatusOr<v1::JoinResponse>& response) {
        answered(response.ok() ? response : WithContext(response.status(), valid.message()));
      }));
  return absl::OkStatus();
}

absl::Status RenewingChannel::Adopt(const std::string& certificate) {
  ASSIGN_OR_RETURN(const Validity validity, ValidityOf(certificate));
  // One from a coordinator whose clock has jumped would be useless once that is put right.
  RETURN_IF_ERROR(WithContext(validity.Check(WallTime()), "the coordinator's clock differs"));
  validity_ = validity;
  credentials_.own.certificate = certificate;
  connections_.push_back({dial_(credentials_)});
  return owner_.save(credentials_.own);
}

void RenewingChannel::Conclude(const absl::Status& status) {
  attempt_.reset();
  overdue_ = validity_.IsDueForRenewal(WallTime());
  if (std::exchange(last_outcome_, status.code()) != status.code() && !status.ok())
    owner_.complain(WithContext(status, "cannot renew the certificate"));
  timer_.Start(status.ok() ? Period() : std::min(Period(), kLongestRetryDelay));
}

}  // namespace coord::rpc
