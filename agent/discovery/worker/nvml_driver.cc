#include <algorithm>
#include <map>

#include "agent/discovery/installed.h"
#include "agent/discovery/worker/driver.h"
#include "agent/discovery/worker/nvml_api.h"
#include "common/hardware/identity.h"
#include "common/health/nvidia.h"
#include "common/os/shared_function.h"

namespace coord::discovery {
namespace {

using namespace nvml;

constexpr int kMostEvents = 64;  // Of one card at a time. The rest wait in the driver.

struct Nvml {
  void* library;
#define COORD_DECLARE(name, arguments) \
  SharedFunction<kFunctionNotFound, int arguments> name{library, #name};  // NOLINT
  COORD_NVML_FUNCTIONS(COORD_DECLARE)
#undef COORD_DECLARE
};

absl::Status Check(int result, absl::string_view what) {
  switch (result) {
    case kSuccess:
      return absl::OkStatus();
    case kNoPermission:
      return absl::PermissionDeniedError(absl::StrCat("no permission to ", what));
    case kInsufficientPower:
      return absl::UnavailableError("the card's power cables are not all attached");
    case kDriverNotLoaded:
      return absl::UnavailableError("the kernel module is not loaded");
    case kGpuIsLost:
      return absl::DataLossError("the card is lost: it has fallen off the bus");
    case kResetRequired:
      return absl::UnavailableError("the card needs a reset");
    case kVersionMismatch:
      return absl::UnavailableError("the library and the kernel module differ in version; reboot");
    default:
      return absl::UnavailableError(absl::StrCat("cannot ", what, ": NVML error ", result));
  }
}

v1::LinkType PathThrough(int ancestor) {
  switch (ancestor) {
    case kSameBoard:
    case kOneSwitch:
      return v1::LINK_TYPE_PIX;
    case kSeveralSwitches:
      return v1::LINK_TYPE_PXB;
    case kHostBridge:
      return v1::LINK_TYPE_PHB;
    case kNumaNode:
      return v1::LINK_TYPE_NODE;
    case kSystem:
      return v1::LINK_TYPE_SYS;
    default:
      return v1::LINK_TYPE_UNKNOWN;
  }
}

class NvmlDriver : public Driver {
 public:
  explicit NvmlDriver(const Nvml& api) : api_(api) {}

  const char* name() const override { return "NVML"; }

  absl::Status List(v1::Topology& all) override {
    unsigned count = 0;
    RETURN_IF_ERROR(Check(api_.nvmlDeviceGetCount_v2(&count), "count the cards"));
    for (unsigned index = 0; index < std::min<unsigned>(count, kMaxCards); ++index) {
      v1::Card& card = *all.add_cards();
      card.set_index(index);
      card.set_vendor(v1::VENDOR_NVIDIA);
    }
    return absl::OkStatus();
  }

  absl::Status Describe(v1::Card& card) override {
    ASSIGN_OR_RETURN(const Device device, Open(card));
    char text[kTextSize] = {};
    RETURN_IF_ERROR(Check(api_.nvmlDeviceGetUUID(device, text, sizeof text), "read the UUID"));
    card.set_uuid(TextIn(text));
    if (api_.nvmlDeviceGetName(device, text, sizeof text) == kSuccess) card.set_model(TextIn(text));
    if (api_.nvmlDeviceGetSerial(device, text, sizeof text) == kSuccess) {
      card.set_serial(TextIn(text));
    }
    if (api_.nvmlSystemGetDriverVersion(text, sizeof text) == kSuccess) {
      card.set_driver_version(TextIn(text));
    }
    PciInfo pci{};
    if (api_.nvmlDeviceGetPciInfo_v3(device, &pci) == kSuccess) {
      card.set_bus_id(ParseBusId(TextIn(pci.bus_id)));
    }
    Memory memory{};
    if (api_.nvmlDeviceGetMemoryInfo(device, &memory) == kSuccess) {
      card.set_memory_bytes(memory.total);
    }
    return absl::OkStatus();
  }

  absl::Status Sample(v1::Card& card) override {
    ASSIGN_OR_RETURN(const Device device, Open(card));
    unsigned current = 0;
    unsigned pending = 0;
    if (api_.nvmlDeviceGetMigMode(device, &current, &pending) == kSuccess) {
      card.set_mig_enabled(current == kEnabled);
    }
    std::vector<Process> processes;
    unsigned count = 0;
    int result = kInsufficientSize;
    while (result == kInsufficientSize) {
      processes.resize(count + 64);
      count = processes.size();
      result = api_.nvmlDeviceGetComputeRunningProcesses_v3(device, &count, processes.data());
      if (result != kFunctionNotFound) continue;
      result = api_.nvmlDeviceGetComputeRunningProcesses_v2(device, &count, processes.data());
    }
    if (result == kNotSupported || result == kNoPermission || result == kFunctionNotFound) {
      return absl::UnimplementedError(absl::StrCat("NVML error ", result));
    }
    RETURN_IF_ERROR(Check(result, "list the card's processes"));
    processes.resize(count);
    for (const Process& process : processes) AddProcess(process.pid, card);
    return absl::OkStatus();
  }

  absl::Status Link(v1::Topology& all) override {
    std::vector<Ports> ports;
    for (const v1::Card& card : all.cards()) {
      ASSIGN_OR_RETURN(const Device device, Open(card));
      ports.push_back(ReadPorts(device));
    }
    for (int a = 0; a < all.cards_size(); ++a) {
      for (int b = a + 1; b < all.cards_size(); ++b) {
        const v1::Link path = Path(ports[a], ports[b], all.cards(b).bus_id());
        if (path.type() == v1::LINK_TYPE_UNKNOWN) continue;
        AddLink(all.cards(a).index(), all.cards(b).index(), path.type(), all).MergeFrom(path);
      }
    }
    return absl::OkStatus();
  }

  absl::StatusOr<HealthProblems> Examine(const v1::Card& card) override {
    ASSIGN_OR_RETURN(const Device device, Open(card));
    Watch& watch = watches_[device];
    NvidiaReadings readings;
    ReadMemoryHealth(device, readings);
    ReadFields(device, readings);
    Wide reasons = 0;
    if (api_.nvmlDeviceGetCurrentClocksEventReasons(device, &reasons) == kFunctionNotFound)
      api_.nvmlDeviceGetCurrentClocksThrottleReasons(device, &reasons);
    readings.clock_reasons = reasons;
    api_.nvmlDeviceGetCurrPcieLinkWidth(device, &readings.pcie_width);
    api_.nvmlDeviceGetMaxPcieLinkWidth(device, &readings.pcie_max_width);
    for (unsigned link = 0; link < kMaxLinks; ++link) {
      int state = 0;
      if (watch.lacks_link[link]) continue;
      const int result = api_.nvmlDeviceGetNvLinkState(device, link, &state);
      watch.lacks_link[link] = result == kNotSupported || result == kInvalidArgument;
      if (result != kSuccess) continue;
      if (state != kEnabled) readings.nvlinks_down.push_back(link);
      watch.had_nvlink = watch.had_nvlink || state == kEnabled;
    }
    readings.had_nvlink = watch.had_nvlink;
    HealthProblems problems = GradeNvidia(readings);
    TakeEvents(device, watch, problems);
    return problems;
  }

 private:
  // Each card has its own set of events, so that a request touches no other card.
  struct Watch {
    EventSet events = nullptr;
    bool registered = false;
    bool had_nvlink = false;
    bool lacks_link[kMaxLinks] = {};
  };

  // Where a card's active NVLinks lead.
  struct Ports {
    Device device;
    std::map<std::string, uint32_t> by_bus_id;
    uint32_t to_switches = 0;  // Or to something that a virtual machine hides.
  };

  absl::StatusOr<Device> Open(const v1::Card& card) const {
    Device device = nullptr;
    RETURN_IF_ERROR(
        Check(api_.nvmlDeviceGetHandleByIndex_v2(card.index(), &device), "open the card"));
    return device;
  }

  void ReadMemoryHealth(Device device, NvidiaReadings& readings) const {
    const auto errors = [&](int kind) {
      Wide count = 0;
      return api_.nvmlDeviceGetTotalEccErrors(device, kind, kSinceReset, &count) == kSuccess ? count
                                                                                             : 0;
    };
    readings.corrected_ecc = errors(kCorrected);
    readings.uncorrected_ecc = errors(kUncorrected);
    unsigned corrected = 0;
    unsigned uncorrected = 0;
    unsigned pending = 0;
    unsigned failed = 0;
    int retiring = 0;
    if (api_.nvmlDeviceGetRemappedRows(device, &corrected, &uncorrected, &pending, &failed) ==
        kSuccess) {
      readings.remapped_rows = corrected + uncorrected;
      readings.remap_pending = pending != 0;
      readings.remap_failed = failed != 0;
    } else if (api_.nvmlDeviceGetRetiredPagesPendingStatus(device, &retiring) == kSuccess) {
      readings.retirement_pending = retiring == kEnabled;
    }
  }

  void ReadFields(Device device, NvidiaReadings& readings) const {
    FieldValue fields[] = {
        {kRecoveryAction}, {kLinkFlitErrors}, {kLinkDataErrors}, {kLinkReplays}, {kLinkRecoveries}};
    if (api_.nvmlDeviceGetFieldValues(device, std::size(fields), fields) != kSuccess) return;
    const auto value = [&](unsigned id) -> uint64_t {
      const FieldValue& field = *std::ranges::find(fields, id, &FieldValue::id);
      if (field.result != kSuccess) return 0;
      if (field.type == kUnsignedInt || field.type == kSignedInt) return field.value.narrow;
      return field.type == kUnsignedLong || field.type == kUnsignedLongLong ? field.value.wide : 0;
    };
    readings.recovery_action = value(kRecoveryAction);
    readings.nvlink_crc_errors = value(kLinkFlitErrors) + value(kLinkDataErrors);
    readings.nvlink_replays = value(kLinkReplays);
    readings.nvlink_recoveries = value(kLinkRecoveries);
  }

  void TakeEvents(Device device, Watch& watch, HealthProblems& problems) const {
    if (!watch.registered) {
      int result = watch.events == nullptr ? api_.nvmlEventSetCreate(&watch.events) : kSuccess;
      if (result == kSuccess)
        result = api_.nvmlDeviceRegisterEvents(device, kXidEvents, watch.events);
      watch.registered = result == kSuccess;
      if (watch.registered || result == kNotSupported) return;
      problems.push_back(MakeProblem(
          "no-events", v1::SEVERITY_NOTICE, "NVML does not report the card's Xids",
          "nothing, if the kernel log can be read", absl::StrCat("NVML error ", result)));
      return;
    }
    Event event{};
    for (int i = 0;
         i < kMostEvents && api_.nvmlEventSetWait_v2(watch.events, &event, 0) == kSuccess; ++i) {
      if (event.type == kXidEvents) problems.push_back(GradeXid(event.xid, ""));
    }
  }

  Ports ReadPorts(Device device) const {
    Ports ports{device};
    for (unsigned link = 0; link < kMaxLinks; ++link) {
      int state = 0;
      if (api_.nvmlDeviceGetNvLinkState(device, link, &state) != kSuccess || state != kEnabled) {
        continue;
      }
      int type = kRemoteUnknown;
      api_.nvmlDeviceGetNvLinkRemoteDeviceType(device, link, &type);
      if (type == kRemoteSwitch || type == kRemoteUnknown) ++ports.to_switches;
      PciInfo remote{};
      if (api_.nvmlDeviceGetNvLinkRemotePciInfo_v2(device, link, &remote) != kSuccess) continue;
      const std::string bus_id = ParseBusId(TextIn(remote.bus_id));
      if (!bus_id.empty()) ++ports.by_bus_id[bus_id];
    }
    return ports;
  }

  v1::Link Path(const Ports& a, const Ports& b, const std::string& b_bus_id) const {
    v1::Link link;
    int answer = 0;
    if (const auto direct = a.by_bus_id.find(b_bus_id); direct != a.by_bus_id.end()) {
      link.set_type(v1::LINK_TYPE_NVLINK);
      link.set_lanes(direct->second);
    } else if (const uint32_t lanes = std::min(a.to_switches, b.to_switches);
               lanes > 0 &&
               api_.nvmlDeviceGetP2PStatus(a.device, b.device, kP2pOverNvlink, &answer) ==
                   kSuccess &&
               answer == kP2pOk) {
      link.set_type(v1::LINK_TYPE_NVLINK);
      link.set_lanes(lanes);
      link.set_switched(true);
    } else if (api_.nvmlDeviceGetTopologyCommonAncestor(a.device, b.device, &answer) == kSuccess) {
      link.set_type(PathThrough(answer));
    }
    return link;
  }

  const Nvml api_;
  std::map<Device, Watch> watches_;
};

}  // namespace

absl::StatusOr<std::unique_ptr<Driver>> OpenNvml() {
  ASSIGN_OR_RETURN(void* library, LoadLibrary(kNvmlLibrary));
  const Nvml api{library};
  RETURN_IF_ERROR(Check(api.nvmlInit_v2(), "start NVML"));
  return std::make_unique<NvmlDriver>(api);
}

}  // namespace coord::discovery
