#include "common/rpc/router.h"

#include <ctime>
#include <set>
#include <vector>

#include "common/job/conventions.h"
#include "common/rpc/allowance.h"
#include "common/status/status.h"
#include "common/text/display.h"
#include "common/tls/certificates.h"

namespace coord::rpc {
namespace {

// A user's limits are the same however many keys they have. All anonymous callers share theirs.
std::string AccountName(const Identity& caller) {
  if (caller.role == Role::kAnonymous) return "the anonymous caller";
  return absl::StrCat(
      RoleName(caller.role), " ",
      caller.role == Role::kToken ? caller.key_fingerprint.substr(0, kIdLength) : caller.name);
}

// Not the time that has passed, or a slow disk or a busy host would count against the caller.
std::chrono::nanoseconds ThreadTime() {
  timespec time{};
  clock_gettime(CLOCK_THREAD_CPUTIME_ID, &time);
  return std::chrono::seconds(time.tv_sec) + std::chrono::nanoseconds(time.tv_nsec);
}

}  // namespace

struct Router::Account {
  Allowance allowance;
  std::set<const Ticket*> tickets;
};

// An open call's share of an account.
class Router::Ticket {
 public:
  Ticket(std::shared_ptr<Account> account, Identity caller, std::weak_ptr<Call> call)
      : account_(std::move(account)), caller_(std::move(caller)), call_(std::move(call)) {
    account_->tickets.insert(this);
  }
  Ticket(const Ticket&) = delete;
  ~Ticket() {
    account_->tickets.erase(this);
    account_->allowance.CloseCall(request_bytes_);
  }

  const Identity& caller() const { return caller_; }
  std::shared_ptr<Call> call() const { return call_.lock(); }

  void Start(const Route& route, const std::string& request) {
    const absl::Status taken = account_->allowance.TakeRequest(request.size());
    if (!taken.ok()) return call()->Finish(taken);
    request_bytes_ = request.size();
    const std::chrono::nanoseconds before = ThreadTime();
    route.start(caller_, request, call());
    account_->allowance.Charge(ThreadTime() - before);
  }

 private:
  const std::shared_ptr<Account> account_;
  const Identity caller_;
  const std::weak_ptr<Call> call_;
  size_t request_bytes_ = 0;
};

std::vector<std::string> Router::Paths() const {
  std::vector<std::string> paths;
  paths.reserve(routes_.size());
  for (const auto& [path, route] : routes_) paths.push_back(path);
  return paths;
}

void Router::Accept(const std::string& method, const Identity& caller,
                    const std::shared_ptr<Call>& call) const {
  const auto found = routes_.find(method);
  if (found == routes_.end()) {
    return call->Finish(absl::UnimplementedError(absl::StrCat(
        "the coordinator has no method ", Quoted(method), "; is it an older version?")));
  }
  const absl::Status allowed = Authorise(method, found->second, caller);
  if (!allowed.ok()) return call->Finish(allowed);
  absl::StatusOr<std::shared_ptr<Ticket>> ticket = Admit(caller, call);
  if (!ticket.ok()) return call->Finish(ticket.status());
  call->Keep(*ticket);
  // gRPC would take in a whole message before it looked at its size.
  if (*ticket && caller.role == Role::kAnonymous) {
    call->SetReading(false);
    return (*ticket)->Start(found->second, "");
  }
  // The transport keeps the call alive while it waits for this message.
  call->Listen({.message = [this, found, caller, ticket = *std::move(ticket),
                            call = call.get()](const std::string& bytes) {
    call->Listen({});
    const Route& route = found->second;
    // Again, or a call could be opened in time and used long afterwards.
    const absl::Status still_allowed = Authorise(found->first, route, caller);
    if (!still_allowed.ok()) return call->Finish(still_allowed);
    ticket ? ticket->Start(route, bytes) : route.start(caller, bytes, call->shared_from_this());
  }});
}

absl::Status Router::Authorise(const std::string& method, const Route& route,
                               const Identity& caller) const {
  if (const absl::Time now = WallTime(); now >= caller.expires) {
    return absl::UnauthenticatedError(absl::StrCat(
        "the certificate of ", AccountName(caller), " expired at ", FormatUtc(caller.expires),
        ", if the coordinator's clock is right that it is ", FormatUtc(now)));
  }
  if (vouch_ && caller.role != Role::kAnonymous) RETURN_IF_ERROR(vouch_(caller));
  const bool outranks = caller.role == Role::kAdmin && route.role == Role::kUser;
  if (route.role == Role::kAnonymous || caller.role == route.role || outranks)
    return absl::OkStatus();
  if (caller.role == Role::kAnonymous) {
    return absl::UnauthenticatedError(absl::StrCat(
        method, " needs a ", route.role == Role::kToken ? "join token" : "client certificate",
        " from this cluster"));
  }
  if (caller.role == Role::kUser && route.role == Role::kAdmin) {
    return absl::PermissionDeniedError(absl::StrCat(
        "only an admin may do that, and this credential is for ", AccountName(caller)));
  }
  return absl::PermissionDeniedError(absl::StrCat(method, " is only for the role ",
                                                  RoleName(route.role), ", and the caller is ",
                                                  AccountName(caller)));
}

absl::StatusOr<std::shared_ptr<Router::Ticket>> Router::Admit(
    const Identity& caller, const std::shared_ptr<Call>& call) const {
  if (!vouch_) return nullptr;
  const auto now = std::chrono::steady_clock::now();
  const std::string name = AccountName(caller);
  std::shared_ptr<Account>& account = accounts_[name];
  if (!account) account = std::make_shared<Account>(Account{{name, LimitsOf(caller.role), now}});
  RETURN_IF_ERROR(account->allowance.OpenCall(now));
  return std::make_shared<Ticket>(account, caller, call);
}

absl::Status Router::Parse(const Identity& caller, const std::string& bytes,
                           google::protobuf::Message& request) const {
  if (!request.ParseFromString(bytes))
    return absl::InvalidArgumentError("the request is malformed");
  if (!vouch_ || (caller.role != Role::kUser && caller.role != Role::kAdmin))
    return absl::OkStatus();
  // To ignore a newer client's option would be to do something else than was asked.
  const size_t size = request.ByteSizeLong();
  request.DiscardUnknownFields();
  if (request.ByteSizeLong() == size) return absl::OkStatus();
  return absl::FailedPreconditionError(
      "the request uses an option that is newer than the coordinator; upgrade coordd");
}

void Router::EndRevokedCalls() {
  std::vector<std::pair<std::shared_ptr<Call>, absl::Status>> revoked;
  for (const auto& [name, account] : accounts_) {
    for (const Ticket* ticket : account->tickets) {
      if (ticket->caller().role == Role::kAnonymous) continue;
      absl::Status status = vouch_(ticket->caller());
      if (!status.ok()) revoked.emplace_back(ticket->call(), std::move(status));
    }
  }
  for (const auto& [call, status] : revoked) {
    if (call) call->Abort(status);
  }
}

absl::Status CheckProtocol(absl::string_view caller, uint32_t protocol) {
  if (protocol == kProtocol) return absl::OkStatus();
  return absl::FailedPreconditionError(absl::StrCat(
      caller, " speaks protocol ", protocol, " and the coordinator ", kProtocol,
      ", so their versions do not match; upgrade ", protocol < kProtocol ? caller : "coordd"));
}

}  // namespace coord::rpc
