// A stand-in for libdcmi.so.
#include <arpa/inet.h>

#include <cstdio>

#include "agent/discovery/worker/dcmi_api.h"
#include "tests/fakes/fake_host.h"

namespace dcmi = coord::dcmi;
namespace fake = coord::fake;
using namespace dcmi;
using fake::Host;

#define COORD_DECLARE(name, arguments) extern "C" int name arguments;
COORD_DCMI_FUNCTIONS(COORD_DECLARE)

namespace {

constexpr int kInvalidId = -8007;

// Runs `answer` on a chip that exists and responds.
template <typename Answer>
int WithChip(int board, int on_board, const Answer& answer) {
  const Host host;
  const fake::Chip* chip = host.Find(board, on_board);
  if (chip == nullptr) return kInvalidId;
  return fake::TouchChip(chip->id) ? answer(host, *chip) : kNotReady;
}

}  // namespace

int dcmi_init() { return fake::TouchDriver() ? kSuccess : kNotReady; }

int dcmi_get_driver_version(char* text, unsigned size) {
  std::snprintf(text, size, "0.0-stand-in");
  return kSuccess;
}

int dcmi_get_card_list(int* count, int* boards, int) {
  *count = 0;
  for (const int board : Host().Boards()) boards[(*count)++] = board;
  return kSuccess;
}

int dcmi_get_device_id_in_card(int board, int* chips, int* mcu, int* cpu) {
  *chips = *mcu = Host().Find(board, 1) == nullptr ? 1 : 2;
  *cpu = -1;
  return kSuccess;
}

int dcmi_get_device_logic_id(int* logical, int board, int on_board) {
  const Host host;
  const fake::Chip* chip = host.Find(board, on_board);
  if (chip == nullptr) return kInvalidId;
  *logical = chip->logical;
  return kSuccess;
}

int dcmi_get_device_phyid_from_logicid(unsigned logical, unsigned* physical) {
  *physical = Host().chips().at(logical).id;
  return kSuccess;
}

int dcmi_get_device_chip_info(int board, int on_board, Chip* about) {
  return WithChip(board, on_board, [&](const Host& host, const fake::Chip&) {
    std::snprintf(about->name, sizeof about->name, "%s", host.AscendName().c_str());
    return kSuccess;
  });
}

int dcmi_get_device_health(int board, int on_board, unsigned* health) {
  return WithChip(board, on_board, [&](const Host& host, const fake::Chip& chip) {
    *health = host.Lists("absent", chip.id) ? kHealthAbsent : host.HealthLevel(chip);
    return kSuccess;
  });
}

int dcmi_get_device_errorcode_v2(int board, int on_board, int* count, unsigned* codes, unsigned) {
  return WithChip(board, on_board, [&](const Host& host, const fake::Chip& chip) {
    *count = 0;
    for (const std::string& code : host.FaultCodes(chip))
      codes[(*count)++] = std::stoul(code, nullptr, 16);
    return kSuccess;
  });
}

int dcmi_get_device_errorcode_string(int, int, unsigned code, char* text, int size) {
  std::snprintf(text, size, "made-up fault %08X", code);
  return kSuccess;
}

int dcmi_get_device_network_health(int board, int on_board, int* state) {
  return WithChip(board, on_board, [&](const Host& host, const fake::Chip& chip) {
    *state = host.Lists("unreachable", chip.id) ? 2 : 0;
    return kSuccess;
  });
}

int dcmi_get_device_pcie_info_v2(int board, int on_board, Pcie* pcie) {
  return WithChip(board, on_board, [&](const Host& host, const fake::Chip& chip) {
    const std::map<std::string, uint32_t> devices = {
        {"910A", 0xd801}, {"910B", 0xd802}, {"A3", 0xd803}, {"310P", 0xd500}};
    *pcie = {.vendor = 0x19e5, .device = devices.at(host.family())};
    pcie->bus = std::stoi(host.BusId(chip).substr(5), nullptr, 16);
    return kSuccess;
  });
}

int dcmi_get_device_die_v2(int board, int on_board, int kind, Die* die) {
  return WithChip(board, on_board, [&](const Host& host, const fake::Chip& chip) {
    *die = {};
    if (kind != kVirtualDie) return kSuccess;
    *die = {
        {1, 0, 0, static_cast<uint32_t>(host.Number("host", 0)), static_cast<uint32_t>(chip.id)}};
    return kSuccess;
  });
}

int dcmi_get_card_elabel_v2(int board, Label* label) {
  std::snprintf(label->serial, sizeof label->serial, "%d-%d", Host().Number("host", 0), board);
  return kSuccess;
}

int dcmi_get_device_ip(int board, int on_board, int port_type, int, Address* address,
                       Address* mask) {
  return WithChip(board, on_board, [&](const Host& host, const fake::Chip& chip) {
    const int family = address->family == kIpv6 ? AF_INET6 : AF_INET;
    inet_pton(AF_INET, "255.255.255.0", mask->bytes);
    return port_type == kRocePort &&
                   inet_pton(family, host.Address(chip).c_str(), address->bytes) == 1
               ? kSuccess
               : kNotSupported;
  });
}

int dcmi_get_device_hbm_info(int board, int on_board, Hbm* hbm) {
  return WithChip(board, on_board, [&](const Host& host, const fake::Chip&) {
    *hbm = {.size_mib = 65536};
    return host.family() == "310P" ? kNotSupported : kSuccess;
  });
}

int dcmi_get_device_memory_info_v2(int board, int on_board, Memory* memory) {
  return WithChip(board, on_board, [&](const Host&, const fake::Chip&) {
    *memory = {.size_mib = 44280};
    return kSuccess;
  });
}

int dcmi_get_device_resource_info(int board, int on_board, Process* processes, int* count) {
  return WithChip(board, on_board, [&](const Host& host, const fake::Chip& chip) {
    *count = 0;
    for (const int pid : host.Processes(chip)) processes[(*count)++] = {.pid = pid};
    return kSuccess;
  });
}

int dcmi_get_affinity_cpu_info_by_device_id(int board, int on_board, char* cpus, int* length) {
  return WithChip(board, on_board, [&](const Host& host, const fake::Chip& chip) {
    *length = std::snprintf(cpus, 32, "%s", host.Cpus(chip).c_str());
    return *length == 0 ? kNotSupported : kSuccess;
  });
}

int dcmi_get_topo_info_by_device_id(int board, int on_board, int other, int on_other, int* path) {
  return WithChip(board, on_board, [&](const Host& host, const fake::Chip& a) {
    return WithChip(other, on_other, [&](const Host&, const fake::Chip& b) {
      const std::map<std::string, int> paths = {{"X", 0},    {"SYS", 1}, {"PHB", 2},
                                                {"HCCS", 3}, {"SIO", 6}, {"HCCS_SW", 7}};
      *path = paths.at(host.AscendLink(a, b));
      return kSuccess;
    });
  });
}

int dcmi_get_device_info(int board, int on_board, int command, unsigned subcommand, void* out,
                         unsigned* size) {
  return WithChip(board, on_board, [&](const Host& host, const fake::Chip& chip) {
    if (host.family() != "A3" || command != 12 || subcommand != 1 || *size != sizeof(SuperPod)) {
      return kNotSupported;
    }
    *static_cast<SuperPod*>(out) = {host.SuperDeviceId(chip), 384,
                                    static_cast<uint32_t>(host.Number("super_pod", 0)),
                                    static_cast<uint32_t>(host.Number("host", 0))};
    return kSuccess;
  });
}
