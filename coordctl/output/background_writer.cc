#include "coordctl/output/background_writer.h"

#include <unistd.h>

#include <condition_variable>
#include <deque>
#include <mutex>

#include "coordctl/output/console.h"

namespace coord::cli {

struct BackgroundWriter::Shared {
  std::mutex mutex;
  std::condition_variable changed;
  EventLoop* loop = nullptr;  // Null once the owner has gone.
  std::deque<std::pair<int, std::string>> queue;
  size_t queued_bytes = 0;
  absl::Status status;
};

BackgroundWriter::BackgroundWriter(EventLoop& loop) : shared_(std::make_shared<Shared>()) {
  shared_->loop = &loop;
}

BackgroundWriter::~BackgroundWriter() {
  if (!thread_.joinable()) return;
  std::unique_lock lock(shared_->mutex);
  const bool busy = shared_->queued_bytes > 0;
  shared_->loop = nullptr;
  shared_->changed.notify_one();
  lock.unlock();
  busy ? thread_.detach() : thread_.join();
}

void BackgroundWriter::Write(int fd, std::string bytes) {
  if (bytes.empty()) return;
  if (!thread_.joinable()) thread_ = std::thread(Work, shared_);
  const std::lock_guard lock(shared_->mutex);
  shared_->queued_bytes += bytes.size();
  shared_->queue.emplace_back(fd, std::move(bytes));
  shared_->changed.notify_one();
}

size_t BackgroundWriter::queued_bytes() const {
  const std::lock_guard lock(shared_->mutex);
  return shared_->queued_bytes;
}

absl::Status BackgroundWriter::status() const {
  const std::lock_guard lock(shared_->mutex);
  return shared_->status;
}

void BackgroundWriter::Work(const std::shared_ptr<Shared>& shared) {
  int broken_copy = -1;
  std::unique_lock lock(shared->mutex);
  while (true) {
    shared->changed.wait(lock, [&] { return shared->loop == nullptr || !shared->queue.empty(); });
    if (shared->loop == nullptr) return;
    const auto [fd, bytes] = std::move(shared->queue.front());
    shared->queue.pop_front();
    if (shared->status.ok() && fd != broken_copy) {
      lock.unlock();
      absl::Status status = WriteOutput(fd, bytes);
      if (!status.ok() && fd > STDERR_FILENO) {
        Say(status.message(), "; going on without it");
        broken_copy = fd;
        status = absl::OkStatus();
      }
      lock.lock();
      shared->status = std::move(status);
    }
    shared->queued_bytes -= bytes.size();
    if (shared->loop != nullptr) shared->loop->Post([] {});
  }
}

}  // namespace coord::cli
