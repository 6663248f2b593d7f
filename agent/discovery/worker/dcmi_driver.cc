#include <arpa/inet.h>

#include <algorithm>
#include <set>

#include "absl/strings/str_format.h"
#include "agent/discovery/installed.h"
#include "agent/discovery/worker/dcmi_api.h"
#include "agent/discovery/worker/driver.h"
#include "common/hardware/identity.h"
#include "common/os/shared_function.h"
#include "common/text/index_list.h"

namespace coord::discovery {
namespace {

using namespace dcmi;

struct Dcmi {
  void* library;
#define COORD_DECLARE(name, arguments) \
  SharedFunction<kNotSupported, int arguments> name{library, #name};  // NOLINT
  COORD_DCMI_FUNCTIONS(COORD_DECLARE)
#undef COORD_DECLARE
};

// It says the same during a reset.
absl::Status Lost() { return absl::UnavailableError("the chip is lost, or not ready"); }

absl::Status Check(int result, absl::string_view what) {
  if (result == kSuccess) return absl::OkStatus();
  if (result == kNotReady) return Lost();
  return absl::UnavailableError(absl::StrCat("cannot ", what, ": DCMI error ", result));
}

v1::LinkType LinkTypeOf(int path) {
  switch (path) {
    case kSys:
      return v1::LINK_TYPE_SYS;
    case kPhb:
      return v1::LINK_TYPE_PHB;
    case kHccs:
      return v1::LINK_TYPE_HCCS;
    case kPxb:
      return v1::LINK_TYPE_PXB;
    case kPix:
      return v1::LINK_TYPE_PIX;
    case kSio:
      return v1::LINK_TYPE_SIO;
    case kHccsSwitch:
      return v1::LINK_TYPE_HCCS_SW;
    default:
      return v1::LINK_TYPE_UNKNOWN;
  }
}

// Empty for an address of all zeros, which a port has until one is set.
std::string FormatAddress(const Address& address, int family) {
  char text[INET6_ADDRSTRLEN] = {};
  inet_ntop(family == kIpv6 ? AF_INET6 : AF_INET, address.bytes, text, sizeof text);
  return strspn(text, "0.:") == strlen(text) ? "" : text;
}

class DcmiDriver : public Driver {
 public:
  DcmiDriver(const Dcmi& api, FaultTable faults) : api_(api), faults_(std::move(faults)) {}

  const char* name() const override { return "DCMI"; }

  absl::Status List(v1::Topology& all) override {
    int count = 0;
    int boards[kMaxBoards] = {};
    RETURN_IF_ERROR(Check(api_.dcmi_get_card_list(&count, boards, kMaxBoards), "list the cards"));
    for (int i = 0; i < std::min(count, kMaxBoards); ++i) {
      int chips = 0;
      int mcu = 0;
      int cpu = 0;
      if (api_.dcmi_get_device_id_in_card(boards[i], &chips, &mcu, &cpu) != kSuccess) chips = 1;
      for (int chip = 0; chip < chips && all.cards_size() < kMaxCards; ++chip) {
        *all.add_cards() = Identify(boards[i], chip);
      }
    }
    IndexLostChips(all);
    return absl::OkStatus();
  }

  absl::Status Describe(v1::Card& card) override {
    v1::AscendChip& ids = *card.mutable_ascend();
    const int board = ids.card_id();
    const int chip = ids.chip_id();
    if (!ids.has_physical_id()) return Lost();
    Chip about{};
    RETURN_IF_ERROR(Check(api_.dcmi_get_device_chip_info(board, chip, &about), "name the chip"));
    SetAscendModel(TextIn(about.name), card);
    if (Pcie pcie{}; api_.dcmi_get_device_pcie_info_v2(board, chip, &pcie) == kSuccess) {
      card.set_bus_id(BusId(pcie.domain, pcie.bus, pcie.slot, pcie.function));
      const v1::AscendFamily family = AscendFamilyOfPciDevice(pcie.device);
      if (family != v1::ASCEND_FAMILY_UNKNOWN) ids.set_family(family);
    }
    if (Die die{}; api_.dcmi_get_device_die_v2(board, chip, kVirtualDie, &die) == kSuccess &&
                   std::ranges::max(die.words) != 0) {
      const auto& [a, b, c, d, e] = die.words;
      card.set_uuid(absl::StrFormat("%08X-%08X-%08X-%08X-%08X", a, b, c, d, e));
    }
    if (Label label{};
        api_.dcmi_get_card_elabel_v2(board, &label) == kSuccess && TextIn(label.serial) != "NA") {
      card.set_serial(TextIn(label.serial));
    }
    if (char version[256] = {}; api_.dcmi_get_driver_version(version, 64) == kSuccess) {
      card.set_driver_version(TextIn(version));
    }
    ReadMemory(board, chip, card);
    ReadAffinity(board, chip, card);
    ReadPort(board, chip, ids);
    if (ids.family() == v1::ASCEND_FAMILY_A3) ReadSuperPod(board, chip, ids);
    return absl::OkStatus();
  }

  absl::Status Sample(v1::Card& card) override {
    static constexpr const char* kHealthWords[] = {"OK", "Warning", "Alarm", "Critical"};
    const int board = card.ascend().card_id();
    const int chip = card.ascend().chip_id();
    unsigned health = 0;
    if (const int read = api_.dcmi_get_device_health(board, chip, &health); read != kNotSupported) {
      RETURN_IF_ERROR(Check(read, "read the chip's health"));
      if (health == kHealthAbsent) return absl::DataLossError("the chip is lost");
      card.set_health(health < std::size(kHealthWords) ? kHealthWords[health] : "UNKNOWN");
    }
    // The call takes no capacity. Drivers write up to 32 or 64 entries.
    Process processes[1024];
    int count = std::size(processes);
    const int listed = api_.dcmi_get_device_resource_info(board, chip, processes, &count);
    if (listed == kNotReady) return Lost();
    if (listed != kSuccess) return absl::UnimplementedError(absl::StrCat("DCMI error ", listed));
    for (int i = 0; i < std::min<int>(count, std::size(processes)); ++i) {
      AddProcess(processes[i].pid, card);
    }
    return absl::OkStatus();
  }

  absl::Status Link(v1::Topology& all) override {
    for (auto a = all.cards().begin(); a != all.cards().end(); ++a) {
      for (auto b = a + 1; b != all.cards().end(); ++b) {
        int path = kSelf;
        if (api_.dcmi_get_topo_info_by_device_id(a->ascend().card_id(), a->ascend().chip_id(),
                                                 b->ascend().card_id(), b->ascend().chip_id(),
                                                 &path) == kSuccess &&
            LinkTypeOf(path) != v1::LINK_TYPE_UNKNOWN) {
          AddLink(a->index(), b->index(), LinkTypeOf(path), all);
        }
      }
    }
    return absl::OkStatus();
  }

  absl::StatusOr<HealthProblems> Examine(const v1::Card& card) override {
    // By dcmi_rdfx_detect_result. The empty ones are success, and tests that have yet to run.
    static constexpr const char* kNetworkFailures[] = {"",
                                                       "Socket failed",
                                                       "Receive timeout",
                                                       "Unreachable",
                                                       "Time exceeded",
                                                       "Fault",
                                                       "",
                                                       "Thread error",
                                                       ""};
    const int board = card.ascend().card_id();
    const int chip = card.ascend().chip_id();
    AscendReadings readings{.level = card.health()};
    unsigned codes[kMaxFaultCodes] = {};
    int count = 0;
    // Without codes, the level is graded.
    if (api_.dcmi_get_device_errorcode_v2(board, chip, &count, codes, kMaxFaultCodes) != kSuccess)
      count = 0;
    for (int i = 0; i < std::min(count, kMaxFaultCodes); ++i) {
      char message[256] = {};
      api_.dcmi_get_device_errorcode_string(board, chip, codes[i], message, sizeof message);
      readings.codes.push_back({codes[i], TextIn(message)});
    }
    if (int state = 0; api_.dcmi_get_device_network_health(board, chip, &state) == kSuccess &&
                       static_cast<size_t>(state) < std::size(kNetworkFailures)) {
      readings.network_failure = kNetworkFailures[state];
    }
    return GradeAscend(readings, faults_);
  }

 private:
  v1::Card Identify(int board, int chip) const {
    v1::Card card;
    card.set_vendor(v1::VENDOR_ASCEND);
    v1::AscendChip& ids = *card.mutable_ascend();
    ids.set_card_id(board);
    ids.set_chip_id(chip);
    int logical = 0;
    if (api_.dcmi_get_device_logic_id(&logical, board, chip) != kSuccess) return card;
    ids.set_logical_id(logical);
    unsigned physical = 0;
    if (api_.dcmi_get_device_phyid_from_logicid(logical, &physical) != kSuccess) return card;
    ids.set_physical_id(physical);
    card.set_index(physical);
    return card;
  }

  // A chip that cannot say its physical id takes the first free index after its predecessor's.
  static void IndexLostChips(v1::Topology& all) {
    std::set<uint32_t> taken;
    for (const v1::Card& card : all.cards()) {
      if (card.ascend().has_physical_id()) taken.insert(card.index());
    }
    uint32_t next = 0;
    for (v1::Card& card : *all.mutable_cards()) {
      if (!card.ascend().has_physical_id()) {
        while (!taken.insert(next).second) ++next;
        card.set_index(next);
      }
      next = card.index() + 1;
    }
  }

  void ReadMemory(int board, int chip, v1::Card& card) const {
    Hbm hbm{};
    Memory memory{};
    if (api_.dcmi_get_device_hbm_info(board, chip, &hbm) == kSuccess && hbm.size_mib > 0) {
      card.set_memory_bytes(hbm.size_mib << 20);
    } else if (api_.dcmi_get_device_memory_info_v2(board, chip, &memory) == kSuccess) {
      card.set_memory_bytes(memory.size_mib << 20);
    }
  }

  void ReadAffinity(int board, int chip, v1::Card& card) const {
    char cpus[4096] = {};
    int length = 0;
    if (api_.dcmi_get_affinity_cpu_info_by_device_id(board, chip, cpus, &length) != kSuccess)
      return;
    card.set_cpus(FormatIndexList(ParseIndexList(TextIn(cpus)).value_or(IndexList())));
  }

  void ReadPort(int board, int chip, v1::AscendChip& ids) const {
    for (const int family : {kIpv4, kIpv6}) {
      Address address{.family = family};
      Address mask{.family = family};
      if (api_.dcmi_get_device_ip(board, chip, kRocePort, 0, &address, &mask) != kSuccess) continue;
      ids.set_device_ip(FormatAddress(address, address.family));
      if (ids.device_ip().empty()) continue;
      if (address.family == kIpv4) ids.set_netmask(FormatAddress(mask, kIpv4));
      return;
    }
  }

  void ReadSuperPod(int board, int chip, v1::AscendChip& ids) const {
    SuperPod pod{};
    unsigned size = sizeof pod;
    if (api_.dcmi_get_device_info(board, chip, kChipInfoCommand, kSuperPodSubcommand, &pod,
                                  &size) != kSuccess ||
        pod.id == UINT32_MAX || pod.device_id == UINT32_MAX) {
      return;
    }
    ids.set_super_pod_id(pod.id);
    ids.set_super_device_id(pod.device_id);
  }

  const Dcmi api_;
  const FaultTable faults_;
};

}  // namespace

absl::StatusOr<std::unique_ptr<Driver>> OpenDcmi(const FaultTable& faults) {
  ASSIGN_OR_RETURN(void* library, LoadLibrary(kDcmiLibrary));
  const Dcmi api{library};
  RETURN_IF_ERROR(Check(api.dcmi_init(), "start DCMI"));
  return std::make_unique<DcmiDriver>(api, faults);
}

}  // namespace coord::discovery
