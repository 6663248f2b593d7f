// The packaged gRPC is not instrumented, so ThreadSanitizer cannot see its locks and would report
// all that they protect. Linked into the programs, this hides what gRPC's own threads do, and what
// our polling thread does while it is inside gRPC. Our own code is all still checked.
#include <grpc/support/time.h>
#include <pthread.h>
#include <sys/socket.h>

#include <memory>

extern "C" {
void AnnotateIgnoreWritesBegin(const char* file, int line);  // Reads too, in ThreadSanitizer.
void AnnotateIgnoreWritesEnd(const char* file, int line);
ssize_t __real_sendmsg(int, const msghdr*, int);
int __real_pthread_create(pthread_t*, const pthread_attr_t*, void* (*)(void*), void*);
int __real__ZN4grpc15CompletionQueue17AsyncNextInternalEPPvPb12gpr_timespec(void*, void**, bool*,
                                                                            gpr_timespec);
}

namespace {

struct Unwatched {
  Unwatched() { AnnotateIgnoreWritesBegin(__FILE__, __LINE__); }
  ~Unwatched() { AnnotateIgnoreWritesEnd(__FILE__, __LINE__); }
};

struct Start {
  void* (*routine)(void*);
  void* argument;
};

void* RunUnwatched(void* start) {
  const Unwatched unwatched;
  const std::unique_ptr<Start> own(static_cast<Start*>(start));
  return own->routine(own->argument);
}

}  // namespace

// Only static libraries come this way. std::thread calls from the shared libstdc++.
extern "C" int __wrap_pthread_create(pthread_t* thread, const pthread_attr_t* attributes,
                                     void* (*routine)(void*), void* argument) {
  return __real_pthread_create(thread, attributes, RunUnwatched, new Start{routine, argument});
}

// gRPC writes on our thread to sockets that its own threads made.
extern "C" ssize_t __wrap_sendmsg(int fd, const msghdr* message, int flags) {
  const Unwatched unwatched;
  return __real_sendmsg(fd, message, flags);
}

// grpc::CompletionQueue::AsyncNextInternal.
extern "C" int __wrap__ZN4grpc15CompletionQueue17AsyncNextInternalEPPvPb12gpr_timespec(
    void* queue, void** tag, bool* ok, gpr_timespec deadline) {
  const Unwatched unwatched;
  return __real__ZN4grpc15CompletionQueue17AsyncNextInternalEPPvPb12gpr_timespec(queue, tag, ok,
                                                                                 deadline);
}
