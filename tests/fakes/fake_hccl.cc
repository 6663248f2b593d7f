// Stands in for AscendCL and for HCCL.
#include <cstdlib>
#include <cstring>
#include <sstream>
#include <string>

#include "agent/probe/hccl_api.h"
#include "tests/fakes/fake_fabric.h"
#include "tests/fakes/fake_host.h"

namespace coord::fake {
namespace {

int ResultFor(int type) { return type == hccl::kFloat ? hccl::kSuccess : hccl::kBadParameter; }

}  // namespace

extern "C" {

#define DECLARE(name, arguments) int name arguments;
COORD_ACL_FUNCTIONS(DECLARE)
COORD_HCCL_FUNCTIONS(DECLARE)

const char* aclGetRecentErrMsg() { return "EZ9999: an error\n        of the stand-in\n"; }

int aclInit(const char*) { return TouchDriver() ? acl::kSuccess : acl::kDriverError; }
int aclFinalize() { return acl::kSuccess; }

int aclrtGetVersion(int32_t* major, int32_t* minor, int32_t* patch) {
  *major = 1;
  *minor = 12;
  *patch = 0;
  return acl::kSuccess;
}

int aclrtSetDevice(int32_t device) {
  const char* visible = std::getenv("ASCEND_RT_VISIBLE_DEVICES");
  std::istringstream logical_ids(visible == nullptr ? "" : visible);
  for (std::string logical; std::getline(logical_ids, logical, ',');) {
    if (device-- > 0) continue;
    return OpenCard(Host().chips().at(std::stoi(logical)).id) ? acl::kSuccess : acl::kDriverError;
  }
  return acl::kInvalidDevice;
}

int aclrtResetDevice(int32_t) { return acl::kSuccess; }
int aclrtCreateStream(acl::Stream*) { return acl::kSuccess; }
int aclrtDestroyStream(acl::Stream) { return acl::kSuccess; }
int aclrtSynchronizeStream(acl::Stream) { return Drain() ? acl::kSuccess : acl::kCoreException; }

int aclrtMalloc(void** buffer, size_t bytes, int) {
  *buffer = AllocateOnCard(bytes);
  return *buffer == nullptr ? acl::kOutOfMemory : acl::kSuccess;
}

int aclrtMemcpy(void* to, size_t, const void* from, size_t bytes, int kind) {
  std::memcpy(kind == acl::kToHost ? to : OnHost(to), kind == acl::kToDevice ? from : OnHost(from),
              bytes);
  return acl::kSuccess;
}

int aclrtMemcpyAsync(void* to, size_t room, const void* from, size_t bytes, int kind, acl::Stream) {
  Enqueue([=] { aclrtMemcpy(to, room, from, bytes, kind); });
  return acl::kSuccess;
}

int HcclGetRootInfo(hccl::RootInfo* root) {
  return NameGroup(root->bytes, sizeof root->bytes) ? hccl::kSuccess : hccl::kSystemCall;
}

int HcclCommInitRootInfo(uint32_t ranks, const hccl::RootInfo* root, uint32_t rank, hccl::Comm*) {
  return JoinGroup(root->bytes, static_cast<int>(rank), static_cast<int>(ranks))
             ? hccl::kSuccess
             : hccl::kBadParameter;
}

int HcclCommDestroy(hccl::Comm) { return hccl::kSuccess; }

int HcclAllReduce(void* input, void* output, uint64_t count, int type, int, hccl::Comm,
                  acl::Stream) {
  AllReduce(input, output, count, /*average=*/false);
  return ResultFor(type);
}

int HcclAllGather(void* input, void* output, uint64_t count, int type, hccl::Comm, acl::Stream) {
  AllGather(input, output, count);
  return ResultFor(type);
}

int HcclReduceScatter(void* input, void* output, uint64_t count, int type, int, hccl::Comm,
                      acl::Stream) {
  ReduceScatter(input, output, count, /*average=*/false);
  return ResultFor(type);
}

int HcclBroadcast(void* buffer, uint64_t count, int type, uint32_t root, hccl::Comm, acl::Stream) {
  Broadcast(buffer, buffer, count, static_cast<int>(root));
  return ResultFor(type);
}

int HcclAlltoAll(const void* input, uint64_t count, int type, const void* output, uint64_t, int,
                 hccl::Comm, acl::Stream) {
  AllToAll(input, output, count);
  return ResultFor(type);
}

int HcclBatchSendRecv(hccl::Transfer* items, uint32_t size, hccl::Comm, acl::Stream) {
  std::vector<Transfer> sends;
  std::vector<Transfer> receives;
  for (const hccl::Transfer* item = items; item < items + size; ++item) {
    (item->direction == hccl::Transfer::kSend ? sends : receives)
        .push_back({item->buffer, item->count, static_cast<int>(item->peer)});
  }
  SendAndReceive(sends, receives);
  return ResultFor(items->type);
}

}  // extern "C"

}  // namespace coord::fake
