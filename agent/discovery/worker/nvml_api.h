// The part of NVML that discovery calls, so that building needs no CUDA Toolkit.
// tests/fakes/check-nvml-header compares it with the vendor's nvml.h.
#pragma once

#include <cstdint>

namespace coord::nvml {

using Device = struct OpaqueDevice*;
using EventSet = struct OpaqueEventSet*;
using Wide = unsigned long long;  // NOLINT(google-runtime-int): as in the vendor's signatures.

enum Result {
  kSuccess = 0,
  kInvalidArgument = 2,
  kNotSupported = 3,
  kNoPermission = 4,
  kInsufficientSize = 7,
  kInsufficientPower = 8,
  kDriverNotLoaded = 9,
  kTimeout = 10,
  kFunctionNotFound = 13,
  kGpuIsLost = 15,
  kResetRequired = 16,
  kVersionMismatch = 18,
};

enum Ancestor {
  kSameBoard = 0,
  kOneSwitch = 10,
  kSeveralSwitches = 20,
  kHostBridge = 30,
  kNumaNode = 40,
  kSystem = 50,
};

enum RemoteType { kRemoteGpu = 0, kRemoteIbmNpu = 1, kRemoteSwitch = 2, kRemoteUnknown = 255 };

enum FieldId {
  kLinkFlitErrors = 38,
  kLinkDataErrors = 45,
  kLinkReplays = 52,
  kLinkRecoveries = 59,
  kRecoveryAction = 230,
};

enum ValueType { kUnsignedInt = 1, kUnsignedLong = 2, kUnsignedLongLong = 3, kSignedInt = 5 };

inline constexpr int kCorrected = 0;
inline constexpr int kUncorrected = 1;
inline constexpr int kSinceReset = 0;
inline constexpr Wide kXidEvents = 0x8;
inline constexpr int kEnabled = 1;
inline constexpr int kP2pOverNvlink = 2;
inline constexpr int kP2pOk = 0;
inline constexpr unsigned kMaxLinks = 36;
inline constexpr unsigned kTextSize = 96;

struct PciInfo {
  char legacy_bus_id[16];
  unsigned domain;
  unsigned bus;
  unsigned device;
  unsigned device_id;
  unsigned subsystem_id;
  char bus_id[32];
};

struct Memory {
  uint64_t total;
  uint64_t free;
  uint64_t used;
};

struct Process {
  unsigned pid;
  uint64_t used_memory;
  unsigned gpu_instance;
  unsigned compute_instance;
};

struct FieldValue {
  unsigned id;
  unsigned scope;
  int64_t time;
  int64_t latency;
  int type;
  int result;
  union {
    unsigned narrow;
    Wide wide;
  } value;
};

struct Event {
  Device device;
  Wide type;
  Wide xid;
  unsigned gpu_instance;
  unsigned compute_instance;
};

// Each returns a Result. An enum is passed as an int.
#define COORD_NVML_FUNCTIONS(X)                                                      \
  X(nvmlInit_v2, ())                                                                 \
  X(nvmlSystemGetDriverVersion, (char*, unsigned))                                   \
  X(nvmlDeviceGetCount_v2, (unsigned*))                                              \
  X(nvmlDeviceGetHandleByIndex_v2, (unsigned, Device*))                              \
  X(nvmlDeviceGetUUID, (Device, char*, unsigned))                                    \
  X(nvmlDeviceGetName, (Device, char*, unsigned))                                    \
  X(nvmlDeviceGetSerial, (Device, char*, unsigned))                                  \
  X(nvmlDeviceGetPciInfo_v3, (Device, PciInfo*))                                     \
  X(nvmlDeviceGetMemoryInfo, (Device, Memory*))                                      \
  X(nvmlDeviceGetMigMode, (Device, unsigned*, unsigned*))                            \
  X(nvmlDeviceGetComputeRunningProcesses_v2, (Device, unsigned*, Process*))          \
  X(nvmlDeviceGetComputeRunningProcesses_v3, (Device, unsigned*, Process*))          \
  X(nvmlDeviceGetTopologyCommonAncestor, (Device, Device, int*))                     \
  X(nvmlDeviceGetP2PStatus, (Device, Device, int, int*))                             \
  X(nvmlDeviceGetNvLinkState, (Device, unsigned, int*))                              \
  X(nvmlDeviceGetNvLinkRemoteDeviceType, (Device, unsigned, int*))                   \
  X(nvmlDeviceGetNvLinkRemotePciInfo_v2, (Device, unsigned, PciInfo*))               \
  X(nvmlDeviceGetTotalEccErrors, (Device, int, int, Wide*))                          \
  X(nvmlDeviceGetRemappedRows, (Device, unsigned*, unsigned*, unsigned*, unsigned*)) \
  X(nvmlDeviceGetRetiredPagesPendingStatus, (Device, int*))                          \
  X(nvmlDeviceGetCurrentClocksEventReasons, (Device, Wide*))                         \
  X(nvmlDeviceGetCurrentClocksThrottleReasons, (Device, Wide*))                      \
  X(nvmlDeviceGetCurrPcieLinkWidth, (Device, unsigned*))                             \
  X(nvmlDeviceGetMaxPcieLinkWidth, (Device, unsigned*))                              \
  X(nvmlDeviceGetFieldValues, (Device, int, FieldValue*))                            \
  X(nvmlEventSetCreate, (EventSet*))                                                 \
  X(nvmlDeviceRegisterEvents, (Device, Wide, EventSet))                              \
  X(nvmlEventSetWait_v2, (EventSet, Event*, unsigned))

}  // namespace coord::nvml
