#include "common/rpc/allowance.h"

#include <algorithm>

#include "absl/strings/str_cat.h"
#include "common/os/file.h"
#include "common/rpc/stream.h"
#include "common/text/display.h"

namespace coord::rpc {

Limits LimitsOf(Role role) {
  switch (role) {
    case Role::kAdmin:
    case Role::kUser:
      return {kMaxMessageBytes, 4096, 2048 * kMiB, 500, 10'000};
    // A node opens a call for each reader of its output, so it needs room for many users'.
    case Role::kNode:
      return {16 * kMiB, 65'536, 256 * kMiB, 10'000, 100'000};
    // A whole cluster may join at once with one token.
    case Role::kToken:
      return {16 * kKiB, 16'384, 256 * kMiB, 1000, 200'000};
    case Role::kAnonymous:
    case Role::kCoordinator:
      break;
  }
  return {0, 64, 0, 100, 1000};
}

absl::Status Allowance::OpenCall(Instant now) {
  const std::chrono::duration<double> elapsed = now - std::exchange(credited_at_, now);
  credit_ = std::min(credit_ + elapsed.count() * limits_.calls_per_second, limits_.burst);
  if (open_calls_ >= limits_.open_calls) {
    return absl::ResourceExhaustedError(absl::StrCat(
        caller_, " has ", limits_.open_calls, " calls open, which is the limit; end some first"));
  }
  if (credit_ < 1) {
    return absl::ResourceExhaustedError(absl::StrCat(
        caller_, " is over the limit of ", limits_.calls_per_second,
        " calls a second, where a slow call counts as several; try again in ",
        FormatElapsed(absl::Ceil(absl::Seconds((1 - credit_) / limits_.calls_per_second),
                                 absl::Milliseconds(1)))));
  }
  --credit_;
  ++open_calls_;
  return absl::OkStatus();
}

absl::Status Allowance::TakeRequest(size_t bytes) {
  if (bytes > limits_.request_bytes) {
    return absl::InvalidArgumentError(absl::StrCat("the request, of ", FormatBytes(bytes),
                                                   ", is over the limit of ",
                                                   FormatBytes(limits_.request_bytes)));
  }
  if (open_bytes_ + bytes > limits_.open_bytes) {
    return absl::ResourceExhaustedError(absl::StrCat("the open requests of ", caller_,
                                                     " would pass the limit of ",
                                                     FormatBytes(limits_.open_bytes)));
  }
  open_bytes_ += bytes;
  return absl::OkStatus();
}

void Allowance::CloseCall(size_t request_bytes) {
  --open_calls_;
  open_bytes_ -= request_bytes;
}

}  // namespace coord::rpc
