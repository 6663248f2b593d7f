// libpmix talks to the ranks over TCP, with Nagle's algorithm on at both ends and no setting for
// it. MPI_Finalize sends several messages that get no answer, so each would wait 40 ms for our
// delayed acknowledgement. The kernel goes back to delaying those whenever we send, so this takes
// the place of the call that libpmix sends with.
#include <netinet/in.h>
#include <netinet/tcp.h>
#include <sys/syscall.h>
#include <sys/uio.h>
#include <unistd.h>

#include <cerrno>
#include <initializer_list>

// NOLINTNEXTLINE(readability-inconsistent-declaration-parameter-name): libc's are reserved.
extern "C" ssize_t writev(int fd, const iovec* pieces, int count) {
  const ssize_t written = syscall(SYS_writev, fd, pieces, count);
  const int error = errno;
  const int on = 1;
  for (const int option : {TCP_NODELAY, TCP_QUICKACK})
    setsockopt(fd, IPPROTO_TCP, option, &on, sizeof on);
  errno = error;
  return written;
}
