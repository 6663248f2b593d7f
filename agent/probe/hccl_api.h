// The part of HCCL and of AscendCL that the probe calls, so that building needs no CANN.
#pragma once

#include <cstddef>
#include <cstdint>

namespace coord::acl {

using Stream = void*;

enum Result {
  kSuccess = 0,
  kInvalidDevice = 107001,
  kOutOfMemory = 207001,
  // From here on, errors are the runtime's own or the device's. Those below are the caller's, or a
  // lack of resources.
  kFirstInternalError = 500000,
  kCoreException = 507015,
  kDriverError = 507899,
};

enum Copy { kToDevice = 1, kToHost = 2, kWithinDevice = 3 };

inline constexpr int kHugePagesFirst = 0;

// Each returns a Result. An enum is passed as an int.
#define COORD_ACL_FUNCTIONS(X)                              \
  X(aclInit, (const char*))                                 \
  X(aclFinalize, ())                                        \
  X(aclrtGetVersion, (int32_t*, int32_t*, int32_t*))        \
  X(aclrtSetDevice, (int32_t))                              \
  X(aclrtResetDevice, (int32_t))                            \
  X(aclrtCreateStream, (acl::Stream*))                      \
  X(aclrtDestroyStream, (acl::Stream))                      \
  X(aclrtSynchronizeStream, (acl::Stream))                  \
  X(aclrtMalloc, (void**, size_t, int))                     \
  X(aclrtMemcpy, (void*, size_t, const void*, size_t, int)) \
  X(aclrtMemcpyAsync, (void*, size_t, const void*, size_t, int, acl::Stream))

}  // namespace coord::acl

namespace coord::hccl {

using Comm = void*;

struct RootInfo {
  char bytes[4108];
};

enum Result {
  kSuccess = 0,
  kBadParameter = 1,
  kMemory = 3,
  kNotSupported = 5,
  kUnavailable = 7,
  kSystemCall = 8,
  kTimeout = 9,
  kRemote = 21,
  kOutOfMemory = 24,
};

inline constexpr int kFloat = 4;
inline constexpr int kSum = 0;

struct Transfer {
  enum Direction { kSend = 0, kReceive = 1 };
  int direction;
  void* buffer;
  uint64_t count;
  int type;
  uint32_t peer;
};

#define COORD_HCCL_FUNCTIONS(X)                                                        \
  X(HcclGetRootInfo, (hccl::RootInfo*))                                                \
  X(HcclCommInitRootInfo, (uint32_t, const hccl::RootInfo*, uint32_t, hccl::Comm*))    \
  X(HcclCommDestroy, (hccl::Comm))                                                     \
  X(HcclAllReduce, (void*, void*, uint64_t, int, int, hccl::Comm, acl::Stream))        \
  X(HcclAllGather, (void*, void*, uint64_t, int, hccl::Comm, acl::Stream))             \
  X(HcclReduceScatter, (void*, void*, uint64_t, int, int, hccl::Comm, acl::Stream))    \
  X(HcclBroadcast, (void*, uint64_t, int, uint32_t, hccl::Comm, acl::Stream))          \
  X(HcclAlltoAll,                                                                      \
    (const void*, uint64_t, int, const void*, uint64_t, int, hccl::Comm, acl::Stream)) \
  X(HcclBatchSendRecv, (hccl::Transfer*, uint32_t, hccl::Comm, acl::Stream))

}  // namespace coord::hccl
