#pragma once

#include <cstdint>
#include <list>
#include <optional>

#include "common/loop/event_loop.h"

namespace coord {

// Takes messages from many sources at the pace of one reader. A message that has been asked for
// cannot be refused, so the sources take turns, and only so much is asked for at a time.
class Intake {
 public:
  static constexpr size_t kWindowBytes = size_t{16} << 20;

  // One source's part in it. The intake must outlive it.
  class Turn {
   public:
    // `read` asks the source for one message.
    Turn(Intake& intake, Callback read) : intake_(intake), read_(std::move(read)) {}
    Turn(const Turn&) = delete;
    ~Turn();

    // What was asked for has come. Calls `read` again, at once if it may, for about `bytes`.
    void Await(size_t bytes);
    bool is_waiting() const { return in_queue_.has_value(); }

   private:
    friend class Intake;
    void LeaveWindow();

    Intake& intake_;
    const Callback read_;
    size_t bytes_ = 0;
    std::optional<std::list<Turn*>::iterator> in_queue_;
    std::optional<uint64_t> in_window_;
  };

  explicit Intake(EventLoop& loop);

  // Whether the reader can take more.
  void SetOpen(bool open);

 private:
  void Serve();

  bool open_ = true;
  std::list<Turn*> queue_;
  uint64_t window_ = 0;  // Its number.
  size_t bytes_asked_for_ = 0;
  Timer patience_;
};

}  // namespace coord
