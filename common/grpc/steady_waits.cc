// gRPC's timer threads sleep through Abseil, which before its release of August 2023 turns every
// timeout into a time on the wall clock. If that clock is then set back by an hour, nothing
// reconnects for an hour. So the linker sends syscall(2) here, to wait on monotonic time instead.
// It reaches only what is linked statically.
#include <linux/futex.h>
#include <sys/syscall.h>

#include <algorithm>
#include <cstdarg>
#include <ctime>

#include "absl/time/time.h"

namespace {

absl::Duration Read(clockid_t clock) {
  timespec now{};
  clock_gettime(clock, &now);
  return absl::DurationFromTimespec(now);
}

}  // namespace

extern "C" long __real_syscall(long number, ...);

extern "C" long __wrap_syscall(long number, ...) {
  long words[6];
  va_list list;
  va_start(list, number);
  for (long& word : words) word = va_arg(list, long);
  va_end(list);

  long& operation = words[1];
  long& deadline = words[3];
  timespec steady{};
  if (number == SYS_futex && (operation & FUTEX_CLOCK_REALTIME) != 0 && deadline != 0) {
    const absl::Duration left =
        absl::DurationFromTimespec(*reinterpret_cast<const timespec*>(deadline)) -
        Read(CLOCK_REALTIME);
    steady = absl::ToTimespec(Read(CLOCK_MONOTONIC) + std::max(left, absl::ZeroDuration()));
    operation &= ~FUTEX_CLOCK_REALTIME;
    deadline = reinterpret_cast<long>(&steady);
  }
  return __real_syscall(number, words[0], words[1], words[2], words[3], words[4], words[5]);
}
