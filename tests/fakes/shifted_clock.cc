// For LD_PRELOAD: moves a process's wall clock by the seconds in the file that COORD_CLOCK_SHIFT
// names. The file holds one 64-bit integer, and a change to it in place takes effect at once.
#include <dlfcn.h>
#include <fcntl.h>
#include <linux/futex.h>
#include <sys/mman.h>
#include <sys/syscall.h>
#include <sys/time.h>
#include <unistd.h>

#include <cerrno>
#include <cstdarg>
#include <cstdint>
#include <cstdlib>
#include <ctime>

namespace {

int64_t Shift() {
  static const void* const shared = []() -> const void* {
    const char* path = std::getenv("COORD_CLOCK_SHIFT");
    const int file = path == nullptr ? -1 : open(path, O_RDONLY | O_CLOEXEC);
    const void* mapped = mmap(nullptr, sizeof(int64_t), PROT_READ, MAP_SHARED, file, 0);
    if (file >= 0) close(file);
    return mapped;
  }();
  return shared == MAP_FAILED ? 0 : *static_cast<const volatile int64_t*>(shared);
}

}  // namespace

// NOLINTBEGIN(readability-inconsistent-declaration-parameter-name)
extern "C" int clock_gettime(clockid_t clock, timespec* now) noexcept {
  static auto* const real =
      reinterpret_cast<int (*)(clockid_t, timespec*)>(dlsym(RTLD_NEXT, "clock_gettime"));
  const int result = real(clock, now);
  if (clock == CLOCK_REALTIME || clock == CLOCK_REALTIME_COARSE) now->tv_sec += Shift();
  return result;
}

extern "C" int gettimeofday(timeval* now, void*) noexcept {
  timespec exact{};
  clock_gettime(CLOCK_REALTIME, &exact);
  TIMESPEC_TO_TIMEVAL(now, &exact);
  return 0;
}

extern "C" time_t time(time_t* also) noexcept {
  timespec exact{};
  clock_gettime(CLOCK_REALTIME, &exact);
  if (also != nullptr) *also = exact.tv_sec;
  return exact.tv_sec;
}

// The kernel knows nothing of the shift, so a wait until a time on the wall clock, which is what
// gRPC's timers do, goes in slices. It then ends early or late, as it would after a real jump.
extern "C" long syscall(long number, ...) noexcept {
  static auto* const real = reinterpret_cast<long (*)(long, ...)>(dlsym(RTLD_NEXT, "syscall"));
  long words[6];
  va_list list;
  va_start(list, number);
  for (long& word : words) word = va_arg(list, long);
  va_end(list);
  const auto call = [&] {
    return real(number, words[0], words[1], words[2], words[3], words[4], words[5]);
  };
  if (number != SYS_futex || (words[1] & FUTEX_CLOCK_REALTIME) == 0 || words[3] == 0) return call();

  const timespec deadline = *reinterpret_cast<const timespec*>(words[3]);
  while (true) {
    const int64_t shift = Shift();
    const time_t next_second = time(nullptr) + 1;
    const bool is_last = deadline.tv_sec < next_second;
    timespec slice_end = is_last ? deadline : timespec{next_second, 0};
    slice_end.tv_sec -= shift;
    words[3] = reinterpret_cast<long>(&slice_end);
    const long result = call();
    if (result == 0 || errno != ETIMEDOUT || (is_last && Shift() >= shift)) return result;
  }
}
// NOLINTEND(readability-inconsistent-declaration-parameter-name)
