// A stand-in for libnvidia-ml.so.1.
#include <algorithm>
#include <cstdio>
#include <cstdlib>
#include <list>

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

struct Listener {
  int id = -1;
  size_t told = 0;  // How many of the card's `xids`.
};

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
  *state = link >= Host().Value("nvlinks_down", Id(device));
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

int nvmlDeviceGetTotalEccErrors(Device device, int kind, int, Wide* count) {
  *count = Host().Value(kind == kCorrected ? "corrected" : "uncorrected", Id(device));
  return Touch(device);
}

int nvmlDeviceGetRemappedRows(Device device, unsigned* corrected, unsigned* uncorrected,
                              unsigned* pending, unsigned* failed) {
  const Host host;
  if (host.Lists("retiring", Id(device))) return kNotSupported;
  *corrected = 0;
  *uncorrected = *pending = host.Lists("remap_pending", Id(device));
  *failed = host.Lists("remap_failed", Id(device));
  return Touch(device);
}

int nvmlDeviceGetRetiredPagesPendingStatus(Device device, int* pending) {
  *pending = Host().Lists("retiring", Id(device));
  return Touch(device);
}

// As an older driver, it has only the old name.
int nvmlDeviceGetCurrentClocksThrottleReasons(Device device, Wide* reasons) {
  *reasons = Host().Value("throttle", Id(device), 0x1);
  return Touch(device);
}

int nvmlDeviceGetCurrPcieLinkWidth(Device device, unsigned* width) {
  *width = Host().Value("width", Id(device), 16);
  return Touch(device);
}

int nvmlDeviceGetMaxPcieLinkWidth(Device device, unsigned* width) {
  *width = 16;
  return Touch(device);
}

int nvmlDeviceGetFieldValues(Device device, int count, FieldValue* fields) {
  const Host host;
  for (FieldValue* field = fields; field < fields + count; ++field) {
    field->value.wide = ~Wide{0};
    field->result = kSuccess;
    if (field->id == kRecoveryAction) {
      field->type = kUnsignedInt;
      field->value.narrow = host.Value("recovery", Id(device));
    } else if (field->id == kLinkDataErrors) {
      field->type = kUnsignedLongLong;
      field->value.wide = host.Value("nvlink_errors", Id(device));
    } else {
      field->result = kNotSupported;
    }
  }
  return Touch(device);
}

int nvmlEventSetCreate(EventSet* set) {
  static auto* const listeners = new std::list<Listener>;
  *set = reinterpret_cast<EventSet>(&listeners->emplace_back());
  return kSuccess;
}

int nvmlDeviceRegisterEvents(Device device, Wide, EventSet set) {
  *reinterpret_cast<Listener*>(set) = {Id(device), Host().Values("xids", Id(device)).size()};
  return Touch(device);
}

int nvmlEventSetWait_v2(EventSet set, Event* event, unsigned) {
  Listener& listener = *reinterpret_cast<Listener*>(set);
  const std::vector<std::string> xids = Host().Values("xids", listener.id);
  listener.told = std::min(listener.told, xids.size());
  if (listener.told == xids.size()) return kTimeout;
  *event = {.type = kXidEvents, .xid = std::stoull(xids[listener.told++])};
  return kSuccess;
}
