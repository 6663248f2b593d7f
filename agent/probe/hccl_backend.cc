#include "absl/strings/ascii.h"
#include "agent/probe/backend.h"
#include "agent/probe/hccl_api.h"
#include "common/os/shared_function.h"

namespace coord::probe {
namespace {

// NOLINTBEGIN(bugprone-macro-parentheses): it makes a declaration.
#define DECLARE(name, arguments) \
  SharedFunction<kNoSuchFunction, int arguments> name{library, #name};
// NOLINTEND(bugprone-macro-parentheses)
struct Acl {
  void* library;
  COORD_ACL_FUNCTIONS(DECLARE)
};
struct Hccl {
  void* library;
  COORD_HCCL_FUNCTIONS(DECLARE)
};

#define CALL_ACL(name, ...) RETURN_IF_ERROR(Check(#name, acl_.name(__VA_ARGS__), OutcomeOfAcl))
#define CALL_HCCL(name, ...) RETURN_IF_ERROR(Check(#name, hccl_.name(__VA_ARGS__), OutcomeOfHccl))

v1::ProbeOutcome OutcomeOfAcl(int result) {
  return result < acl::kFirstInternalError ? v1::PROBE_OUTCOME_SETUP_ERROR
                                           : v1::PROBE_OUTCOME_DEVICE_ERROR;
}

v1::ProbeOutcome OutcomeOfHccl(int result) {
  switch (result) {
    case hccl::kBadParameter:
    case hccl::kMemory:
    case hccl::kNotSupported:
    case hccl::kUnavailable:
    case hccl::kOutOfMemory:
      return v1::PROBE_OUTCOME_SETUP_ERROR;
    case hccl::kTimeout:
      return v1::PROBE_OUTCOME_TIMED_OUT;
    case hccl::kRemote:
      return v1::PROBE_OUTCOME_PEER_FAILED;
    default:
      return v1::PROBE_OUTCOME_LIBRARY_ERROR;
  }
}

class HcclBackend : public Backend {
 public:
  HcclBackend(const Place& place, void* acl, void* hccl) : place_(place), acl_{acl}, hccl_{hccl} {}

  std::vector<v1::ProbeLibrary> Libraries() const override {
    int32_t major = 0;
    int32_t minor = 0;
    int32_t patch = 0;
    const bool tells = acl_.aclrtGetVersion(&major, &minor, &patch) == acl::kSuccess;
    return {DescribeLibrary(hccl_.library, "HCCL", ""),
            DescribeLibrary(acl_.library, "AscendCL",
                            tells ? absl::StrCat(major, ".", minor, ".", patch) : "")};
  }

  absl::Status Open() override {
    // It fails for all the cards of a host alike, so it says nothing about this one.
    RETURN_IF_ERROR(
        Check("aclInit", acl_.aclInit(nullptr), [](int) { return v1::PROBE_OUTCOME_SETUP_ERROR; }));
    CALL_ACL(aclrtSetDevice, device());
    CALL_ACL(aclrtCreateStream, &stream_);
    return absl::OkStatus();
  }

  absl::Status Connect(Rendezvous& rendezvous) override {
    hccl::RootInfo root{};
    if (place_.rank == 0) CALL_HCCL(HcclGetRootInfo, &root);
    RETURN_IF_ERROR(rendezvous.Share(&root, sizeof root));
    CALL_HCCL(HcclCommInitRootInfo, place_.ranks, &root, place_.rank, &comm_);
    return absl::OkStatus();
  }

  absl::StatusOr<float*> Allocate(uint64_t count) override {
    void* buffer = nullptr;
    CALL_ACL(aclrtMalloc, &buffer, count * sizeof(float), acl::kHugePagesFirst);
    return static_cast<float*>(buffer);
  }

  absl::Status Write(absl::Span<const float> values, float* device) override {
    const size_t bytes = values.size() * sizeof(float);
    CALL_ACL(aclrtMemcpy, device, bytes, values.data(), bytes, acl::kToDevice);
    return absl::OkStatus();
  }

  absl::Status Read(float* device, absl::Span<float> values) override {
    const size_t bytes = values.size() * sizeof(float);
    CALL_ACL(aclrtMemcpy, values.data(), bytes, device, bytes, acl::kToHost);
    return absl::OkStatus();
  }

  absl::Status Start(const Call& call) override {
    const auto& [collective, input, output, count] = call;
    switch (collective) {
      case v1::COLLECTIVE_ALL_GATHER:
        CALL_HCCL(HcclAllGather, input, output, count, hccl::kFloat, comm_, stream_);
        break;
      case v1::COLLECTIVE_REDUCE_SCATTER:
        CALL_HCCL(HcclReduceScatter, input, output, count, hccl::kFloat, hccl::kSum, comm_,
                  stream_);
        break;
      case v1::COLLECTIVE_BROADCAST:  // HCCL has it only in place.
        if (place_.rank == 0 && input != output) RETURN_IF_ERROR(Copy(call));
        CALL_HCCL(HcclBroadcast, output, count, hccl::kFloat, 0, comm_, stream_);
        break;
      case v1::COLLECTIVE_ALLTOALL:
        CALL_HCCL(HcclAlltoAll, input, count, hccl::kFloat, output, count, hccl::kFloat, comm_,
                  stream_);
        break;
      case v1::COLLECTIVE_SENDRECV:
        return place_.ranks == 1 ? Copy(call) : SendAndReceive(call);
      default:
        CALL_HCCL(HcclAllReduce, input, output, count, hccl::kFloat, hccl::kSum, comm_, stream_);
    }
    return absl::OkStatus();
  }

  absl::Status Wait() override {
    CALL_ACL(aclrtSynchronizeStream, stream_);
    return absl::OkStatus();
  }

  // A card that is not let go of in good order can refuse the next job for a while.
  absl::Status Close() override {
    CALL_HCCL(HcclCommDestroy, comm_);
    CALL_ACL(aclrtDestroyStream, stream_);
    CALL_ACL(aclrtResetDevice, device());
    CALL_ACL(aclFinalize);
    return absl::OkStatus();
  }

 private:
  int32_t device() const { return static_cast<int32_t>(place_.local_rank); }

  absl::Status Copy(const Call& call) {
    const size_t bytes = call.count * sizeof(float);
    CALL_ACL(aclrtMemcpyAsync, call.output, bytes, call.input, bytes, acl::kWithinDevice, stream_);
    return absl::OkStatus();
  }

  absl::Status SendAndReceive(const Call& call) {
    hccl::Transfer both[] = {
        {hccl::Transfer::kSend, call.input, call.count, hccl::kFloat, place_.next()},
        {hccl::Transfer::kReceive, call.output, call.count, hccl::kFloat, place_.previous()}};
    CALL_HCCL(HcclBatchSendRecv, both, std::size(both), comm_, stream_);
    return absl::OkStatus();
  }

  absl::Status Check(const char* function, int result, v1::ProbeOutcome (*outcome_of)(int)) const {
    if (result == 0) return absl::OkStatus();
    if (result == kNoSuchFunction) return NoSuchFunction(function);
    std::string message = TextFrom(acl_.library, "aclGetRecentErrMsg");
    absl::RemoveExtraAsciiWhitespace(&message);
    return Failure(outcome_of(result), function, ": error ", result, message.empty() ? "" : ": ",
                   message);
  }

  const Place& place_;
  const Acl acl_;
  const Hccl hccl_;
  acl::Stream stream_ = nullptr;
  hccl::Comm comm_ = nullptr;
};

}  // namespace

absl::StatusOr<std::unique_ptr<Backend>> LoadHccl(const Place& place) {
  constexpr char kAdvice[] = "source CANN's set_env.sh, or name it in a job file's setup";
  ASSIGN_OR_RETURN(void* acl, LoadLibrary("libascendcl.so", kAdvice));
  ASSIGN_OR_RETURN(void* hccl, LoadLibrary("libhccl.so", kAdvice));
  return std::make_unique<HcclBackend>(place, acl, hccl);
}

}  // namespace coord::probe
