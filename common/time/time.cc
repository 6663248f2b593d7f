#include "common/time/time.h"

namespace coord {
namespace {

template <typename Message>
Message SecondsAndNanos(timespec value) {
  Message message;
  message.set_seconds(value.tv_sec);
  message.set_nanos(static_cast<int32_t>(value.tv_nsec));
  return message;
}

}  // namespace

absl::Time FromProto(const google::protobuf::Timestamp& time) {
  return absl::FromUnixSeconds(time.seconds()) + absl::Nanoseconds(time.nanos());
}

absl::Duration FromProto(const google::protobuf::Duration& duration) {
  return absl::Seconds(duration.seconds()) + absl::Nanoseconds(duration.nanos());
}

google::protobuf::Timestamp ToProto(absl::Time time) {
  return SecondsAndNanos<google::protobuf::Timestamp>(absl::ToTimespec(time));
}

google::protobuf::Duration ToProto(absl::Duration duration) {
  return SecondsAndNanos<google::protobuf::Duration>(absl::ToTimespec(duration));
}

}  // namespace coord
