// CUDA is reached through the driver's own library. NCCL has its runtime linked in, and that takes
// up the context which is current, so no release of libcudart has to be found.
#include <glob.h>
#include <sched.h>
#include <unistd.h>

#include <bit>
#include <cstdlib>

#include "absl/strings/match.h"
#include "absl/strings/str_split.h"
#include "agent/probe/backend.h"
#include "agent/probe/nccl_api.h"
#include "common/os/process.h"
#include "common/os/shared_function.h"

namespace coord::probe {
namespace {

constexpr int kFirstWithAverage = 21000;

// NOLINTBEGIN(bugprone-macro-parentheses): it makes a declaration.
#define DECLARE(name, arguments) \
  SharedFunction<kNoSuchFunction, int arguments> name{library, #name};
// NOLINTEND(bugprone-macro-parentheses)
struct Cuda {
  void* library;
  COORD_CUDA_FUNCTIONS(DECLARE)
};
struct Nccl {
  void* library;
  COORD_NCCL_FUNCTIONS(DECLARE)
};

#define CALL_CUDA(name, ...) RETURN_IF_ERROR(CheckCuda(#name, cuda_.name(__VA_ARGS__)))
#define CALL_NCCL(name, ...) RETURN_IF_ERROR(CheckNccl(#name, nccl_.name(__VA_ARGS__)))

v1::ProbeOutcome OutcomeOfCuda(int result) {
  switch (result) {
    case cuda::kStubLibrary:
      return v1::PROBE_OUTCOME_LIBRARY_MISSING;
    case cuda::kOutOfMemory:
    case cuda::kDeviceUnavailable:
    case cuda::kNoDevice:
    case cuda::kInvalidDevice:
    case cuda::kOperatingSystem:
    case cuda::kNotPermitted:
    case cuda::kSystemNotReady:
    case cuda::kDriverMismatch:
    case cuda::kCompatibilityNotSupported:
      return v1::PROBE_OUTCOME_SETUP_ERROR;
    default:
      return v1::PROBE_OUTCOME_DEVICE_ERROR;
  }
}

v1::ProbeOutcome OutcomeOfNccl(int result, absl::string_view last_error) {
  if (result == nccl::kRemoteError) return v1::PROBE_OUTCOME_PEER_FAILED;
  // NCCL has the same codes for these as for a broken card or network.
  for (const char* words : {"driver version is insufficient", "no kernel image", "out of memory",
                            "Failed to CUDA calloc", "shared memory segment",
                            "Cannot allocate memory", "Too many open files"}) {
    if (absl::StrContains(last_error, words)) return v1::PROBE_OUTCOME_SETUP_ERROR;
  }
  return result == nccl::kInvalidArgument || result == nccl::kInvalidUsage
             ? v1::PROBE_OUTCOME_SETUP_ERROR
             : v1::PROBE_OUTCOME_LIBRARY_ERROR;
}

class NcclBackend : public Backend {
 public:
  NcclBackend(const Place& place, void* cuda, void* nccl)
      : place_(place), cuda_{cuda}, nccl_{nccl} {}

  absl::Status ReadVersions() {
    CALL_NCCL(ncclGetVersion, &version_);
    CALL_CUDA(cuDriverGetVersion, &cuda_version_);
    return absl::OkStatus();
  }

  std::vector<v1::ProbeLibrary> Libraries() const override {
    const int major = version_ < 10000 ? 1000 : 10000;  // The code grew a digit in 2.9.
    return {DescribeLibrary(
                nccl_.library, "NCCL",
                absl::StrCat(version_ / major, ".", version_ % major / 100, ".", version_ % 100)),
            DescribeLibrary(cuda_.library, "CUDA driver",
                            absl::StrCat(cuda_version_ / 1000, ".", cuda_version_ % 1000 / 10))};
  }

  absl::Status Open() override {
    // It fails for all the cards of a host alike, so it says nothing about this one.
    if (const absl::Status started = CheckCuda("cuInit", cuda_.cuInit(0)); !started.ok())
      return Failure(v1::PROBE_OUTCOME_SETUP_ERROR, started.message());
    int device = 0;
    cuda::Context context = nullptr;
    CALL_CUDA(cuDeviceGet, &device, static_cast<int>(place_.local_rank));
    CALL_CUDA(cuDevicePrimaryCtxRetain, &context, device);
    CALL_CUDA(cuCtxSetCurrent, context);
    CALL_CUDA(cuStreamCreate, &stream_, cuda::kNonBlockingStream);
    return absl::OkStatus();
  }

  absl::Status Connect(Rendezvous& rendezvous) override {
    nccl::UniqueId id{};
    if (place_.rank == 0) CALL_NCCL(ncclGetUniqueId, &id);
    RETURN_IF_ERROR(rendezvous.Share(&id, sizeof id));
    CALL_NCCL(ncclCommInitRank, &comm_, static_cast<int>(place_.ranks), id,
              static_cast<int>(place_.rank));
    return absl::OkStatus();
  }

  absl::StatusOr<float*> Allocate(uint64_t count) override {
    cuda::DevicePointer buffer = 0;
    CALL_CUDA(cuMemAlloc_v2, &buffer, count * sizeof(float));
    return std::bit_cast<float*>(buffer);
  }

  absl::Status Write(absl::Span<const float> values, float* device) override {
    CALL_CUDA(cuMemcpyHtoD_v2, std::bit_cast<cuda::DevicePointer>(device), values.data(),
              values.size() * sizeof(float));
    // From pageable memory, that returns before the data has reached the card.
    CALL_CUDA(cuCtxSynchronize);
    return absl::OkStatus();
  }

  absl::Status Read(float* device, absl::Span<float> values) override {
    CALL_CUDA(cuMemcpyDtoH_v2, values.data(), std::bit_cast<cuda::DevicePointer>(device),
              values.size() * sizeof(float));
    return absl::OkStatus();
  }

  absl::Status Start(const Call& call) override {
    const auto& [collective, input, output, count] = call;
    switch (collective) {
      case v1::COLLECTIVE_ALL_GATHER:
        CALL_NCCL(ncclAllGather, input, output, count, nccl::kFloat, comm_, stream_);
        break;
      case v1::COLLECTIVE_REDUCE_SCATTER:
        CALL_NCCL(ncclReduceScatter, input, output, count, nccl::kFloat, Reduction(count), comm_,
                  stream_);
        break;
      case v1::COLLECTIVE_BROADCAST:
        CALL_NCCL(ncclBroadcast, input, output, count, nccl::kFloat, 0, comm_, stream_);
        break;
      case v1::COLLECTIVE_ALLTOALL:
        CALL_NCCL(ncclGroupStart);
        for (uint32_t peer = 0; peer < place_.ranks; ++peer)
          RETURN_IF_ERROR(Swap(input + peer * count, peer, output + peer * count, peer, count));
        CALL_NCCL(ncclGroupEnd);
        break;
      case v1::COLLECTIVE_SENDRECV:
        CALL_NCCL(ncclGroupStart);
        RETURN_IF_ERROR(Swap(input, place_.next(), output, place_.previous(), count));
        CALL_NCCL(ncclGroupEnd);
        break;
      default:
        CALL_NCCL(ncclAllReduce, input, output, count, nccl::kFloat, Reduction(count), comm_,
                  stream_);
    }
    return absl::OkStatus();
  }

  // A blocking wait would never hear of an error on the network.
  absl::Status Wait() override {
    int state = 0;
    while ((state = cuda_.cuStreamQuery(stream_)) == cuda::kNotReady) {
      int error = nccl::kSuccess;
      CALL_NCCL(ncclCommGetAsyncError, comm_, &error);
      RETURN_IF_ERROR(CheckNccl("NCCL", error));
      sched_yield();
    }
    return CheckCuda("cuStreamQuery", state);
  }

  absl::Status Close() override {
    CALL_NCCL(ncclCommDestroy, comm_);
    return absl::OkStatus();
  }

 private:
  // For one rank, NCCL makes a sum a mere copy, but runs a kernel over all the data for an average,
  // which is the same value. In some releases that kernel drops the tail of an uneven count.
  int Reduction(uint64_t count) const {
    return place_.ranks == 1 && version_ >= kFirstWithAverage && std::has_single_bit(count)
               ? nccl::kAverage
               : nccl::kSum;
  }

  absl::Status Swap(float* input, uint32_t to, float* output, uint32_t from, uint64_t count) {
    CALL_NCCL(ncclSend, input, count, nccl::kFloat, static_cast<int>(to), comm_, stream_);
    CALL_NCCL(ncclRecv, output, count, nccl::kFloat, static_cast<int>(from), comm_, stream_);
    return absl::OkStatus();
  }

  absl::Status CheckCuda(const char* function, int result) const {
    if (result == cuda::kSuccess) return absl::OkStatus();
    if (result == kNoSuchFunction) return NoSuchFunction(function);
    const char* name = nullptr;
    if (cuda_.cuGetErrorName(result, &name) != cuda::kSuccess) name = nullptr;
    return Failure(OutcomeOfCuda(result), function, ": ", name == nullptr ? "error" : name, " (",
                   result, ")",
                   result == cuda::kStubLibrary ? "; libcuda.so.1 is the toolkit's stub" : "");
  }

  absl::Status CheckNccl(const char* function, int result) const {
    if (result == nccl::kSuccess) return absl::OkStatus();
    if (result == kNoSuchFunction) return NoSuchFunction(function);
    const std::string last = TextFrom(nccl_.library, "ncclGetLastError", comm_);
    return Failure(OutcomeOfNccl(result, last), function, ": ",
                   TextFrom(nccl_.library, "ncclGetErrorString", result), last.empty() ? "" : ": ",
                   last);
  }

  const Place& place_;
  const Cuda cuda_;
  const Nccl nccl_;
  int version_ = 0;
  int cuda_version_ = 0;
  cuda::Stream stream_ = nullptr;
  nccl::Comm comm_ = nullptr;
};

// The NCCL that PyTorch brought into the environment of the python3 on PATH; empty if none. It is
// the only one that many hosts have, and it is on no library path.
std::string NcclOfPip() {
  const std::string path = GetEnv("PATH");
  for (const absl::string_view directory : absl::StrSplit(path, ':')) {
    if (!absl::StartsWith(directory, "/")) continue;
    if (access(absl::StrCat(directory, "/python3").c_str(), X_OK) != 0) continue;
    const std::string pattern =
        absl::StrCat(directory, "/../lib/python3*/*-packages/nvidia/nccl/lib/libnccl.so.2");
    glob_t matches{};
    std::string found = glob(pattern.c_str(), 0, nullptr, &matches) == 0 ? matches.gl_pathv[0] : "";
    globfree(&matches);
    return found;
  }
  return "";
}

absl::StatusOr<void*> OpenNccl() {
  constexpr char kAdvice[] =
      "add NCCL's directory to LD_LIBRARY_PATH, or activate a Python environment that has it from "
      "pip";
  absl::StatusOr<void*> library = LoadLibrary("libnccl.so.2", kAdvice);
  const std::string of_pip = library.ok() ? "" : NcclOfPip();
  return of_pip.empty() ? library : LoadLibrary(of_pip, kAdvice);
}

}  // namespace

absl::StatusOr<std::unique_ptr<Backend>> LoadNccl(const Place& place) {
  setenv("NCCL_DEBUG", "WARN", /*overwrite=*/0);  // Or it would not say why it fails.
  ASSIGN_OR_RETURN(void* nccl, OpenNccl());
  ASSIGN_OR_RETURN(void* cuda, LoadLibrary("libcuda.so.1", "it comes with NVIDIA's driver"));
  auto backend = std::make_unique<NcclBackend>(place, cuda, nccl);
  RETURN_IF_ERROR(backend->ReadVersions());
  return backend;
}

}  // namespace coord::probe
