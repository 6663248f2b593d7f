// A stand-in for libnvidia-ml.so.1.
#include <cstdio>
#include <cstdlib>

#include "agent/discovery/worker/nvml_api.h"
#include "tests/fakes/fake_host.h"

using namespace coord::nvml;
using coord::fake::Host;
using coord::fake::TouchChip;

#define COORD_DECLARE(name, arguments) extern "C" int name arguments;
COORD_NVML_FUNCTIONS(COORD_DECLARE)

namespace {

int Id(Device device) { return static_cast<int>(reinterpret_cast<intptr_t>(device)) - 1; }
int Touch(Device device) { return TouchChip(Id(device)) ? kSuccess : kGpuIsLost; }

void SetAddress(int id, PciInfo* pci) {
  std::snprintf(pci->bus_id, sizeof pci->bus_id, "0000%s", Host().BusId({id}).c_str());
}

constexpr int kSwitch = -1;
constexpr int kNothing = -2;

// What is at the other end of an NVLink: a card's id, kSwitch or kNothing.
int Peer(Device device, unsigned link) {
  const std::string links = Host().Text("links", "nvswitch");
  if (links == "pairs") return link < 4 ? Id(device) ^ 1 : kNothing;
  return links != "pcie" && link < 18 ? kSwitch : kNothing;
}

}  // namespace

int nvmlInit_v2() { return coord::fake::TouchDriver() ? kSuccess : kDriverNotLoaded; }

int nvmlSystemGetDriverVersion(char* text, unsigned size) {
  std::snprintf(text, size, "0.0-stand-in");
  return kSuccess;
}

int nvmlDeviceGetCount_v2(unsigned* count) {
  *count = Host().chips().size();
  return kSuccess;
}

int nvmlDeviceGetHandleByIndex_v2(unsigned index, Device* device) {
  const Host host;
  if (index >= host.chips().size()) return kInvalidArgument;
  const int id = host.chips()[index].id;
  if (host.Lists("forbidden", id)) return kNoPermission;
  *device = reinterpret_cast<Device>(static_cast<intptr_t>(id) + 1);
  return Touch(*device);
}

int nvmlDeviceGetUUID(Device device, char* text, unsigned size) {
  std::snprintf(text, size, "GPU-%08x-0000-0000-0000-%012x", Id(device), Host().Number("host", 0));
  return Touch(device);
}

int nvmlDeviceGetName(Device device, char* text, unsigned size) {
  std::snprintf(text, size, "Stand-in GPU");
  return Touch(device);
}

int nvmlDeviceGetSerial(Device device, char* text, unsigned size) {
  std::snprintf(text, size, "%d-%d", Host().Number("host", 0), Id(device));
  return Touch(device);
}

int nvmlDeviceGetPciInfo_v3(Device device, PciInfo* pci) {
  SetAddress(Id(device), pci);
  return Touch(device);
}

int nvmlDeviceGetMemoryInfo(Device device, Memory* memory) {
  *memory = {.total = uint64_t{80} << 30, .free = uint64_t{80} << 30};
  return Touch(device);
}

int nvmlDeviceGetMigMode(Device device, unsigned* current, unsigned* pending) {
  *current = *pending = Host().Lists("mig", Id(device));
  return Touch(device);
}

int nvmlDeviceGetComputeRunningProcesses_v3(Device device, unsigned* count, Process* processes) {
  const std::vector<int> pids = Host().Processes({Id(device)});
  const unsigned room = *count;
  *count = pids.size();
  if (pids.size() > room) return kInsufficientSize;
  for (const int pid : pids) *processes++ = {.pid = static_cast<unsigned>(pid)};
  return Touch(device);
}

int nvmlDeviceGetTopologyCommonAncestor(Device a, Device b, int* ancestor) {
  *ancestor = Id(a) / 2 == Id(b) / 2 ? kOneSwitch : Id(a) / 4 == Id(b) / 4 ? kNumaNode : kSystem;
  return Touch(a) | Touch(b);
}

int nvmlDeviceGetP2PStatus(Device a, Device b, int, int* status) {
  const int peer = Peer(a, 0);
  *status = peer == kSwitch || peer == Id(b) ? kP2pOk : kP2pOk + 1;
  return Touch(a) | Touch(b);
}

int nvmlDeviceGetNvLinkState(Device device, unsigned link, int* state) {
  *state = kEnabled;
  return Peer(device, link) == kNothing ? kNotSupported : Touch(device);
}

int nvmlDeviceGetNvLinkRemoteDeviceType(Device device, unsigned link, int* type) {
  if (Host().Text("links") == "hidden-nvswitch") return kNotSupported;
  *type = Peer(device, link) == kSwitch ? kRemoteSwitch : kRemoteGpu;
  return Touch(device);
}

int nvmlDeviceGetNvLinkRemotePciInfo_v2(Device device, unsigned link, PciInfo* pci) {
  if (Peer(device, link) == kSwitch) {
    std::snprintf(pci->bus_id, sizeof pci->bus_id, "FFFFFFFF:FF:FF.0");
  } else {
    SetAddress(Peer(device, link), pci);
  }
  return Touch(device);
}
