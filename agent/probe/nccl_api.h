// The part of NCCL and of the CUDA driver that the probe calls, so that building needs no CUDA
// Toolkit. tests/fakes/check-nccl-header compares it with the vendor's nccl.h and cuda.h.
#pragma once

#include <cstddef>

namespace coord::cuda {

using Context = struct OpaqueContext*;
using Stream = struct OpaqueStream*;
using DevicePointer = unsigned long long;  // NOLINT(google-runtime-int): the vendor's type.

enum Result {
  kSuccess = 0,
  kOutOfMemory = 2,
  kStubLibrary = 34,
  kDeviceUnavailable = 46,
  kNoDevice = 100,
  kInvalidDevice = 101,
  kOperatingSystem = 304,
  kNotReady = 600,
  kLaunchFailed = 719,
  kNotPermitted = 800,
  kSystemNotReady = 802,
  kDriverMismatch = 803,
  kCompatibilityNotSupported = 804,
  kUnknown = 999,
};

inline constexpr unsigned kNonBlockingStream = 1;

// Each returns a Result. An enum is passed as an int.
#define COORD_CUDA_FUNCTIONS(X)                                  \
  X(cuInit, (unsigned))                                          \
  X(cuDriverGetVersion, (int*))                                  \
  X(cuGetErrorName, (int, const char**))                         \
  X(cuDeviceGet, (int*, int))                                    \
  X(cuDevicePrimaryCtxRetain, (cuda::Context*, int))             \
  X(cuCtxSetCurrent, (cuda::Context))                            \
  X(cuCtxSynchronize, ())                                        \
  X(cuStreamCreate, (cuda::Stream*, unsigned))                   \
  X(cuStreamQuery, (cuda::Stream))                               \
  X(cuMemAlloc_v2, (cuda::DevicePointer*, size_t))               \
  X(cuMemcpyHtoD_v2, (cuda::DevicePointer, const void*, size_t)) \
  X(cuMemcpyDtoH_v2, (void*, cuda::DevicePointer, size_t))

}  // namespace coord::cuda

namespace coord::nccl {

using Comm = struct OpaqueComm*;

struct UniqueId {
  char bytes[128];
};

enum Result {
  kSuccess = 0,
  kSystemError = 2,
  kInvalidArgument = 4,
  kInvalidUsage = 5,
  kRemoteError = 6,
};

inline constexpr int kFloat = 7;
inline constexpr int kSum = 0;
inline constexpr int kAverage = 4;  // From 2.10.

#define COORD_NCCL_FUNCTIONS(X)                                                          \
  X(ncclGetVersion, (int*))                                                              \
  X(ncclGetUniqueId, (nccl::UniqueId*))                                                  \
  X(ncclCommInitRank, (nccl::Comm*, int, nccl::UniqueId, int))                           \
  X(ncclCommGetAsyncError, (nccl::Comm, int*))                                           \
  X(ncclCommDestroy, (nccl::Comm))                                                       \
  X(ncclAllReduce, (const void*, void*, size_t, int, int, nccl::Comm, cuda::Stream))     \
  X(ncclAllGather, (const void*, void*, size_t, int, nccl::Comm, cuda::Stream))          \
  X(ncclReduceScatter, (const void*, void*, size_t, int, int, nccl::Comm, cuda::Stream)) \
  X(ncclBroadcast, (const void*, void*, size_t, int, int, nccl::Comm, cuda::Stream))     \
  X(ncclSend, (const void*, size_t, int, int, nccl::Comm, cuda::Stream))                 \
  X(ncclRecv, (void*, size_t, int, int, nccl::Comm, cuda::Stream))                       \
  X(ncclGroupStart, ())                                                                  \
  X(ncclGroupEnd, ())

}  // namespace coord::nccl
