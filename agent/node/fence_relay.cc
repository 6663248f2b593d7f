#include "agent/node/fence_relay.h"

#include "agent/spool/fence_socket.h"
#include "common/rpc/socket_call.h"

namespace coord::agent {
namespace {

constexpr absl::Duration kRetryDelay = absl::Milliseconds(250);

}  // namespace

FenceRelay::FenceRelay(EventLoop& loop, rpc::Channel& coordinator, const std::string& spool,
                       std::string run_id)
    : loop_(loop),
      coordinator_(coordinator),
      run_id_(std::move(run_id)),
      directory_(absl::StrCat(spool, "/", run_id_)) {
  Connect();  // An earlier agent may have started the task.
}

void FenceRelay::Wake(bool task_started) {
  if (looking_) Connect();
  if (task_started) looking_ = false;
}

void FenceRelay::Connect() {
  absl::StatusOr<Fd> socket = spool::ConnectForFences(directory_);
  if (absl::IsNotFound(socket.status())) return;
  looking_ = false;
  if (!socket.ok()) return retry_timer_.Start(kRetryDelay);
  local_ = rpc::FenceStream(rpc::CallOverSocket(loop_, *std::move(socket)));
  remote_ = rpc::Open(coordinator_, rpc::kJoinFences);
  // Ours to say, so that one job cannot speak for another.
  v1::FencePiece opening;
  opening.set_run_id(run_id_);
  remote_.Send(opening);
  Forward(local_, remote_);
  Forward(remote_, local_);
}

void FenceRelay::Forward(rpc::FenceStream& from, rpc::FenceStream& to) {
  from.Listen({.message =
                   [&from, &to](const v1::FencePiece& piece) {
                     to.Send(piece);
                     from.SetReading(!to.congested());
                   },
               .closed =
                   [this](const absl::Status&) {
                     local_ = {};
                     remote_ = {};
                     retry_timer_.Start(kRetryDelay);
                   },
               .drained = [&to] { to.SetReading(true); }});
}

}  // namespace coord::agent
