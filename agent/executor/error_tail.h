#pragma once

#include <cstdint>
#include <deque>
#include <optional>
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

  // When it began a recent Python traceback that does not blame a peer: it is probably exiting.
  std::optional<int64_t> UnwindingSince(int64_t now_ns) const;

 private:
  struct Piece {
    int64_t time_ns;
    std::string bytes;
  };
  std::deque<Piece> pieces_;
  size_t size_ = 0;
};

}  // namespace coord::executor
