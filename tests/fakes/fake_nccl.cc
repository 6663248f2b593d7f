// Stands in for the CUDA driver and for NCCL.
#include <bit>
#include <cstdio>
#include <cstdlib>
#include <cstring>
#include <sstream>
#include <string>
#include <utility>

#include "agent/probe/nccl_api.h"
#include "tests/fakes/fake_fabric.h"
#include "tests/fakes/fake_host.h"

namespace coord::fake {
namespace {

std::vector<Transfer> sends;
std::vector<Transfer> receives;

float* Memory(cuda::DevicePointer on_card) { return OnHost(std::bit_cast<void*>(on_card)); }

// Like NCCL, on standard output.
void Log(const char* level, const char* text) {
  const char* wanted = std::getenv("NCCL_DEBUG");
  if (wanted != nullptr && (std::strcmp(wanted, level) == 0 || std::strcmp(wanted, "INFO") == 0))
    std::printf("stand-in NCCL %s %s\n", level, text);
}

int ResultFor(int type) { return type == nccl::kFloat ? nccl::kSuccess : nccl::kInvalidArgument; }

}  // namespace

extern "C" {

#define DECLARE(name, arguments) int name arguments;
COORD_CUDA_FUNCTIONS(DECLARE)
COORD_NCCL_FUNCTIONS(DECLARE)

int cuInit(unsigned) { return TouchDriver() ? cuda::kSuccess : cuda::kNoDevice; }

int cuDriverGetVersion(int* version) {
  *version = 12040;
  return cuda::kSuccess;
}

int cuGetErrorName(int result, const char** name) {
  *name = result == cuda::kLaunchFailed  ? "CUDA_ERROR_LAUNCH_FAILED"
          : result == cuda::kOutOfMemory ? "CUDA_ERROR_OUT_OF_MEMORY"
                                         : "CUDA_ERROR_UNKNOWN";
  return cuda::kSuccess;
}

int cuDeviceGet(int* device, int ordinal) {
  const char* visible = std::getenv("CUDA_VISIBLE_DEVICES");
  std::istringstream uuids(visible == nullptr ? "" : visible);
  for (std::string uuid; std::getline(uuids, uuid, ',');) {
    if (ordinal-- > 0) continue;
    *device = std::stoi(uuid.substr(std::strlen("GPU-")), nullptr, 16);
    return cuda::kSuccess;
  }
  return cuda::kInvalidDevice;
}

int cuDevicePrimaryCtxRetain(cuda::Context*, int device) {
  return OpenCard(device) ? cuda::kSuccess : cuda::kUnknown;
}

int cuCtxSetCurrent(cuda::Context) { return cuda::kSuccess; }
int cuCtxSynchronize() { return Drain() ? cuda::kSuccess : cuda::kLaunchFailed; }
int cuStreamCreate(cuda::Stream*, unsigned) { return cuda::kSuccess; }

int cuStreamQuery(cuda::Stream) {
  static bool asked = false;
  asked = !asked;
  if (asked) return cuda::kNotReady;
  if (Drain()) return cuda::kSuccess;
  Log("WARN", "the card has failed");
  return cuda::kLaunchFailed;
}

int cuMemAlloc_v2(cuda::DevicePointer* buffer, size_t bytes) {
  *buffer = std::bit_cast<cuda::DevicePointer>(AllocateOnCard(bytes));
  return *buffer == 0 ? cuda::kOutOfMemory : cuda::kSuccess;
}

int cuMemcpyHtoD_v2(cuda::DevicePointer to, const void* from, size_t bytes) {
  std::memcpy(Memory(to), from, bytes);
  return cuda::kSuccess;
}

int cuMemcpyDtoH_v2(void* to, cuda::DevicePointer from, size_t bytes) {
  std::memcpy(to, Memory(from), bytes);
  return cuda::kSuccess;
}

const char* ncclGetErrorString(int) { return "an error of the stand-in"; }

const char* ncclGetLastError(nccl::Comm) {
  return Host().Number("shm_full", 0) == 0 ? "" : "Error while creating shared memory segment";
}

int ncclGetVersion(int* version) {
  *version = 22105;
  return nccl::kSuccess;
}

int ncclGetUniqueId(nccl::UniqueId* id) {
  return NameGroup(id->bytes, sizeof id->bytes) ? nccl::kSuccess : nccl::kSystemError;
}

int ncclCommInitRank(nccl::Comm*, int ranks, nccl::UniqueId id, int rank) {
  Log("INFO", "joining");
  if (Host().Number("shm_full", 0) != 0) return nccl::kSystemError;
  return JoinGroup(id.bytes, rank, ranks) ? nccl::kSuccess : nccl::kInvalidUsage;
}

int ncclCommGetAsyncError(nccl::Comm, int* error) {
  *error = nccl::kSuccess;
  return nccl::kSuccess;
}

int ncclCommDestroy(nccl::Comm) { return nccl::kSuccess; }

int ncclAllReduce(const void* input, void* output, size_t count, int type, int reduction,
                  nccl::Comm, cuda::Stream) {
  AllReduce(input, output, count, reduction == nccl::kAverage);
  return ResultFor(type);
}

int ncclAllGather(const void* input, void* output, size_t count, int type, nccl::Comm,
                  cuda::Stream) {
  AllGather(input, output, count);
  return ResultFor(type);
}

int ncclReduceScatter(const void* input, void* output, size_t count, int type, int reduction,
                      nccl::Comm, cuda::Stream) {
  ReduceScatter(input, output, count, reduction == nccl::kAverage);
  return ResultFor(type);
}

int ncclBroadcast(const void* input, void* output, size_t count, int type, int root, nccl::Comm,
                  cuda::Stream) {
  Broadcast(input, output, count, root);
  return ResultFor(type);
}

int ncclSend(const void* input, size_t count, int type, int peer, nccl::Comm, cuda::Stream) {
  sends.push_back({input, count, peer});
  return ResultFor(type);
}

int ncclRecv(void* output, size_t count, int type, int peer, nccl::Comm, cuda::Stream) {
  receives.push_back({output, count, peer});
  return ResultFor(type);
}

int ncclGroupStart() { return nccl::kSuccess; }

int ncclGroupEnd() {
  SendAndReceive(std::exchange(sends, {}), std::exchange(receives, {}));
  return nccl::kSuccess;
}

}  // extern "C"

}  // namespace coord::fake
