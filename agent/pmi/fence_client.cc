#include "agent/pmi/fence_client.h"

#include <sys/socket.h>

#include "common/rpc/socket_call.h"

namespace coord::pmi {

FenceClient::FenceClient(EventLoop& loop, int listener,
                         std::function<void(absl::string_view)> failed)
    : loop_(loop),
      failed_(std::move(failed)),
      watch_(loop, listener, [this, listener] { Accept(listener); }) {}

void FenceClient::Enter(absl::string_view protocol, std::string part, Job::FenceDone done) {
  pending_.push_back({next_number_++, std::string(protocol), std::move(part), std::move(done)});
  if (pending_.size() == 1) Send(pending_.front(), /*passed=*/false);
}

void FenceClient::Accept(int listener) {
  Fd socket(accept4(listener, nullptr, nullptr, SOCK_CLOEXEC));
  if (!socket.valid()) return;
  agent_ = rpc::FenceStream(rpc::CallOverSocket(loop_, std::move(socket)));
  agent_.Listen({.message = [this](const v1::FencePiece& piece) { OnPiece(piece); }});
  result_.clear();
  if (passed_) Send(*passed_, /*passed=*/true);
  if (!pending_.empty()) Send(pending_.front(), /*passed=*/false);
}

void FenceClient::Send(const Fence& fence, bool passed) {
  if (!agent_) return;
  absl::string_view rest = fence.part;
  do {
    v1::FencePiece piece = rpc::CutPiece(fence.number, rest);
    piece.set_protocol(fence.protocol);
    piece.set_passed(passed);
    agent_.Send(piece);
  } while (!rest.empty());
}

void FenceClient::OnPiece(const v1::FencePiece& piece) {
  if (!piece.error().empty()) return failed_(piece.error());
  if (pending_.empty() || piece.fence() != pending_.front().number) return;
  result_ += piece.data();
  if (!piece.last()) return;
  passed_ = std::move(pending_.front());
  pending_.pop_front();
  if (!pending_.empty()) Send(pending_.front(), /*passed=*/false);
  passed_->done(std::exchange(result_, {}));
}

}  // namespace coord::pmi
