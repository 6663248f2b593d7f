#pragma once

#include <cstdint>
#include <deque>
#include <string>

#include "absl/strings/string_view.h"
#include "coord/v1/task.pb.h"

namespace coord::executor {

// Remembers the end of a rank's standard error, and reads from it whether, when and why the rank
// began to fail.
class ErrorTail {
 public:
  void Append(int64_t time_ns, absl::string_view bytes);

  v1::LastWords LastWords(int64_t now_ns) const;

  // It has just begun a Python traceback that does not blame a peer, so it is probably exiting.
  bool IsUnwinding(int64_t now_ns) const;

 private:
  struct Piece {
    int64_t time_ns;
    std::string bytes;
  };
  std::deque<Piece> pieces_;
  size_t size_ = 0;
};

}  // namespace coord::executor
