// The part of Ascend's DCMI that discovery calls. Most functions start with a card and a chip id.
#pragma once

#include <cstdint>

namespace coord::dcmi {

enum Result { kSuccess = 0, kNotReady = -8012, kNotSupported = -8255 };

enum Path {
  kSelf = 0,
  kSys = 1,
  kPhb = 2,
  kHccs = 3,
  kPxb = 4,
  kPix = 5,
  kSio = 6,
  kHccsSwitch = 7
};

inline constexpr int kMaxBoards = 64;
inline constexpr int kMaxFaultCodes = 128;
inline constexpr int kVirtualDie = 1;
inline constexpr int kRocePort = 1;
inline constexpr int kIpv4 = 0;
inline constexpr int kIpv6 = 1;
inline constexpr int kChipInfoCommand = 12;
inline constexpr unsigned kSuperPodSubcommand = 1;
inline constexpr unsigned kHealthAbsent = 0xffffffff;

struct Chip {
  char type[32];
  char name[32];
  char version[32];
  uint32_t cores;
};

struct Pcie {
  uint32_t vendor;
  uint32_t subsystem_vendor;
  uint32_t device;
  uint32_t subsystem_device;
  uint32_t domain;
  uint32_t bus;
  uint32_t slot;
  uint32_t function;
  char reserved[32];
};

struct Die {
  uint32_t words[5];
};

struct Label {
  char product[256];
  char model[256];
  char maker[256];
  char date[256];
  char serial[256];
};

struct Address {
  unsigned char bytes[16];
  int family;
};

struct Hbm {
  uint64_t size_mib;
  uint32_t megahertz;
  uint64_t used_mib;
  int temperature;
  uint32_t bandwidth_percent;
};

struct Memory {
  uint64_t size_mib;
  uint32_t megahertz;
  uint32_t used_percent;
};

struct SuperPod {
  uint32_t device_id;
  uint32_t size;
  uint32_t id;
  uint32_t server_index;
  uint32_t reserved[8];
};

struct Process {
  int pid;
  uint64_t used_bytes;
};

static_assert(sizeof(Chip) == 100 && sizeof(Pcie) == 64 && sizeof(Label) == 1280 &&
              sizeof(Address) == 20 && sizeof(Hbm) == 32 && sizeof(SuperPod) == 48);

// Each returns a Result. An enum is passed as an int.
#define COORD_DCMI_FUNCTIONS(X)                                          \
  X(dcmi_init, ())                                                       \
  X(dcmi_get_driver_version, (char*, unsigned))                          \
  X(dcmi_get_card_list, (int*, int*, int))                               \
  X(dcmi_get_device_id_in_card, (int, int*, int*, int*))                 \
  X(dcmi_get_device_logic_id, (int*, int, int))                          \
  X(dcmi_get_device_phyid_from_logicid, (unsigned, unsigned*))           \
  X(dcmi_get_device_chip_info, (int, int, Chip*))                        \
  X(dcmi_get_device_health, (int, int, unsigned*))                       \
  X(dcmi_get_device_errorcode_v2, (int, int, int*, unsigned*, unsigned)) \
  X(dcmi_get_device_errorcode_string, (int, int, unsigned, char*, int))  \
  X(dcmi_get_device_network_health, (int, int, int*))                    \
  X(dcmi_get_device_pcie_info_v2, (int, int, Pcie*))                     \
  X(dcmi_get_device_die_v2, (int, int, int, Die*))                       \
  X(dcmi_get_card_elabel_v2, (int, Label*))                              \
  X(dcmi_get_device_ip, (int, int, int, int, Address*, Address*))        \
  X(dcmi_get_device_hbm_info, (int, int, Hbm*))                          \
  X(dcmi_get_device_memory_info_v2, (int, int, Memory*))                 \
  X(dcmi_get_device_resource_info, (int, int, Process*, int*))           \
  X(dcmi_get_affinity_cpu_info_by_device_id, (int, int, char*, int*))    \
  X(dcmi_get_topo_info_by_device_id, (int, int, int, int, int*))         \
  X(dcmi_get_device_info, (int, int, int, unsigned, void*, unsigned*))

}  // namespace coord::dcmi
