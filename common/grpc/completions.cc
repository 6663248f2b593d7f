#include "common/grpc/completions.h"

#include <grpc/grpc.h>
#include <malloc.h>

#include <cstdlib>

#include "absl/synchronization/mutex.h"
#include "common/grpc/lean_openssl.h"
#include "common/os/file.h"

namespace coord::rpc {

std::shared_ptr<Completions> Completions::Start(EventLoop& loop) {
  // Never shut down: that would only delay exit. gRPC's own log repeats what our errors say.
  [[maybe_unused]] static const bool initialised = [] {
    setenv("GRPC_VERBOSITY", "NONE", /*replace=*/0);
    // Names then resolve as for any other program here. The c-ares resolver also leaks.
    setenv("GRPC_DNS_RESOLVER", "native", /*replace=*/0);
    // Debian leaves this debugging aid on, and it slows each of gRPC's many locks.
    absl::SetMutexDeadlockDetectionMode(absl::OnDeadlockCycle::kIgnore);
    // Or the buffers of a stream would be returned to the kernel and faulted in for each message.
    mallopt(M_MMAP_THRESHOLD, 2 * kMiB);
    mallopt(M_TRIM_THRESHOLD, 8 * kMiB);
    MakeOpenSslLean();
    grpc_init();
    return true;
  }();
  return std::shared_ptr<Completions>(new Completions(loop));
}

void Completions::Poll(std::unique_ptr<grpc::CompletionQueue> queue) {
  queue_ = std::move(queue);
  thread_ = std::thread([this] {
    void* tag = nullptr;
    for (bool ok = false; queue_->Next(&tag, &ok);) {
      std::shared_ptr<Tag> done(static_cast<Tag*>(tag), [ok](Tag* finished) {
        if (!ok) delete finished->unless_failed;
        delete finished;
      });
      loop_.Post([self = shared_from_this(), ok, done = std::move(done)] {
        if (self->open()) done->handler(ok);
      });
    }
  });
}

void Completions::Close() {
  open_ = false;
  queue_->Shutdown();
  thread_.join();
}

}  // namespace coord::rpc
