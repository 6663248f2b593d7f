#include "agent/discovery/worker/hwloc_host.h"

#include <hwloc.h>
#include <re2/re2.h>

#include <algorithm>
#include <map>
#include <memory>
#include <set>

#include "absl/strings/match.h"
#include "absl/strings/numbers.h"
#include "absl/strings/str_format.h"
#include "common/hardware/identity.h"
#include "common/hardware/lines.h"
#include "common/os/process.h"
#include "common/text/display.h"
#include "common/text/index_list.h"

namespace coord::discovery {
namespace {

using Hwloc = std::unique_ptr<hwloc_topology, decltype(&hwloc_topology_destroy)>;

constexpr char kVendorPlugins[] =
    "hwloc_cuda,hwloc_gl,hwloc_levelzero,hwloc_nvml,hwloc_opencl,hwloc_rsmi,hwloc_pci";

Hwloc NewHwloc(bool reads_xml) {
  // The PCI and XML plug-ins are harmless but slow to load, and sysfs is read without them.
  const std::string unwanted = absl::StrCat(kVendorPlugins, reads_xml ? "" : ",hwloc_xml_libxml");
  setenv("HWLOC_PLUGINS_BLACKLIST", unwanted.c_str(), 1);
  hwloc_topology_t hwloc = nullptr;
  hwloc_topology_init(&hwloc);
  hwloc_topology_set_io_types_filter(hwloc, HWLOC_TYPE_FILTER_KEEP_IMPORTANT);
  return {hwloc, hwloc_topology_destroy};
}

std::string CpuList(hwloc_const_bitmap_t set) {
  IndexList cpus;
  for (int cpu = hwloc_bitmap_first(set); cpu >= 0 && cpu <= static_cast<int>(kMaxListIndex);
       cpu = hwloc_bitmap_next(set, cpu)) {
    cpus.push_back(cpu);
  }
  return FormatIndexList(cpus);
}

std::string Info(hwloc_obj_t object, const char* name) {
  const char* value = hwloc_obj_get_info_by_name(object, name);
  return value == nullptr ? "" : Printable(value);
}

std::string NameOf(hwloc_obj_t object) {
  return object->name == nullptr ? "" : Printable(object->name);
}

std::string BusIdOf(hwloc_obj_t device) {
  const auto& pci = device->attr->pcidev;
  return BusId(pci.domain, pci.bus, pci.dev, pci.func);
}

// The maker of a PCI device that ranks can run on. Display chips of BMCs and NVSwitches have none.
v1::Vendor AcceleratorVendor(hwloc_obj_t device) {
  const auto& pci = device->attr->pcidev;
  const bool computes = pci.class_id >> 8 == 0x03 || pci.class_id >> 8 == 0x12;
  if (pci.vendor_id == 0x10de && computes && pci.func == 0) return v1::VENDOR_NVIDIA;
  if (pci.vendor_id == 0x1002 && computes) return v1::VENDOR_AMD;
  if (pci.vendor_id == 0x19e5 &&
      (pci.class_id == 0x1200 || AscendFamilyOfPciDevice(pci.device_id) != 0)) {
    return v1::VENDOR_ASCEND;
  }
  return v1::VENDOR_UNKNOWN;
}

class HostReader {
 public:
  explicit HostReader(hwloc_topology_t hwloc) : hwloc_(hwloc) {}

  absl::StatusOr<v1::Topology> Read() {
    ReadCpus();
    ReadNumaNodes();
    ReadCards();
    if (host_.cards_size() > kMaxCards) {
      return absl::InvalidArgumentError(absl::StrCat("the host has over ", kMaxCards, " cards"));
    }
    ReadNics();
    ReadLinks("NVLinkBandwidth", v1::LINK_TYPE_NVLINK);
    ReadLinks("XGMIBandwidth", v1::LINK_TYPE_XGMI);
    return host_;
  }

 private:
  std::vector<hwloc_obj_t> All(hwloc_obj_type_t type) const {
    std::vector<hwloc_obj_t> objects;
    for (hwloc_obj_t next = nullptr; (next = hwloc_get_next_obj_by_type(hwloc_, type, next));) {
      objects.push_back(next);
    }
    return objects;
  }

  std::vector<hwloc_obj_t> PciDevices() const {
    std::vector<hwloc_obj_t> devices = All(HWLOC_OBJ_PCI_DEVICE);
    std::ranges::sort(devices, {}, BusIdOf);
    return devices;
  }

  static uint32_t IdOf(hwloc_obj_t object) {
    return object->os_index == HWLOC_UNKNOWN_INDEX ? object->logical_index : object->os_index;
  }

  void ReadCpus() {
    hwloc_obj_t root = hwloc_get_root_obj(hwloc_);
    host_.set_name(Info(root, "HostName"));
    host_.set_architecture(Info(root, "Architecture"));
    host_.set_cpu_model(Info(root, "CPUModel"));
    host_.set_allowed_cpus(CpuList(hwloc_topology_get_allowed_cpuset(hwloc_)));
    for (hwloc_obj_t object : All(HWLOC_OBJ_PACKAGE)) {
      v1::Package& package = *host_.add_packages();
      package.set_id(IdOf(object));
      package.set_cpus(CpuList(object->cpuset));
      if (host_.cpu_model().empty()) host_.set_cpu_model(Info(object, "CPUModel"));
    }
    const std::vector<hwloc_obj_t> cores = All(HWLOC_OBJ_CORE);
    for (hwloc_obj_t core : cores.empty() ? All(HWLOC_OBJ_PU) : cores) {
      host_.add_cores(CpuList(core->cpuset));
    }
  }

  void ReadNumaNodes() {
    // hwloc gives a node that has only memory the CPUs near it. Each CPU goes to one node here.
    std::vector<hwloc_obj_t> nodes = All(HWLOC_OBJ_NUMANODE);
    std::ranges::sort(nodes, {}, [](hwloc_obj_t node) {
      return std::pair(hwloc_bitmap_weight(node->cpuset), IdOf(node));
    });
    for (hwloc_obj_t object : nodes) {
      const bool has_cpus = !hwloc_bitmap_iszero(object->cpuset) &&
                            std::ranges::none_of(cpu_nodes_, [&](hwloc_obj_t other) {
                              return hwloc_bitmap_intersects(other->cpuset, object->cpuset) != 0;
                            });
      v1::NumaNode& node = *host_.add_numa();
      node.set_id(IdOf(object));
      if (has_cpus) node.set_cpus(CpuList(cpu_nodes_.emplace_back(object)->cpuset));
      const uint64_t memory = object->attr->numanode.local_memory;
      if (memory > 0) node.set_memory_bytes(memory);
      if (hwloc_obj_t package = hwloc_get_ancestor_obj_by_type(hwloc_, HWLOC_OBJ_PACKAGE, object)) {
        node.set_package(IdOf(package));
      }
    }
    std::sort(host_.mutable_numa()->begin(), host_.mutable_numa()->end(),
              [](const v1::NumaNode& a, const v1::NumaNode& b) { return a.id() < b.id(); });
  }

  // Sets the bus id, the bridges and the NUMA node of a Card or a Nic.
  template <typename Device>
  void Locate(hwloc_obj_t object, Device& device) const {
    if (object->type == HWLOC_OBJ_PCI_DEVICE) device.set_bus_id(BusIdOf(object));
    for (hwloc_obj_t up = object->parent; up->type == HWLOC_OBJ_BRIDGE; up = up->parent) {
      const auto& bridge = up->attr->bridge;
      device.add_pci_path(bridge.upstream_type == HWLOC_OBJ_BRIDGE_PCI
                              ? BusIdOf(up)
                              : absl::StrFormat("%04x:%02x", bridge.downstream.pci.domain,
                                                bridge.downstream.pci.secondary_bus));
    }
    std::reverse(device.mutable_pci_path()->begin(), device.mutable_pci_path()->end());
    hwloc_const_cpuset_t near = hwloc_get_non_io_ancestor_obj(hwloc_, object)->cpuset;
    for (hwloc_obj_t node : cpu_nodes_) {
      if (!hwloc_bitmap_iszero(near) && hwloc_bitmap_isincluded(near, node->cpuset)) {
        device.set_numa(IdOf(node));
      }
    }
  }

  // `object` is a PCI device, or an OS device that has none.
  v1::Card& AddCard(hwloc_obj_t object, v1::Vendor vendor, uint32_t wanted_index) {
    v1::Card& card = *host_.add_cards();
    card.set_vendor(vendor);
    card.set_index(indexes_.contains(wanted_index) ? 0 : wanted_index);
    while (!indexes_.insert(card.index()).second) card.set_index(card.index() + 1);
    Locate(object, card);
    hwloc_obj_t near = hwloc_get_non_io_ancestor_obj(hwloc_, object);
    if (near->parent != nullptr) card.set_cpus(CpuList(near->cpuset));
    card.set_model(Info(object, "PCIDevice"));
    if (vendor == v1::VENDOR_ASCEND) {
      card.mutable_ascend()->set_family(AscendFamilyOfPciDevice(object->attr->pcidev.device_id));
    }
    for (hwloc_obj_t os = object->io_first_child; os != nullptr; os = os->next_sibling) {
      ReadVendorFacts(os, card);
    }
    card_of_.emplace(object, card.index());
    return card;
  }

  static void ReadVendorFacts(hwloc_obj_t os_device, v1::Card& card) {
    for (unsigned i = 0; i < os_device->infos_count; ++i) {
      const absl::string_view name = os_device->infos[i].name;
      const std::string value = Printable(os_device->infos[i].value);
      uint64_t kib = 0;
      if (name == "GPUModel" || name == "LevelZeroModel") card.set_model(value);
      if (name == "NVIDIAUUID" || name == "AMDUUID") card.set_uuid(value);
      if (name == "NVIDIASerial" || name == "AMDSerial") card.set_serial(value);
      if ((name == "CUDAGlobalMemorySize" || name == "RSMIVRAMSize") &&
          absl::SimpleAtoi(value, &kib)) {
        card.set_memory_bytes(kib << 10);
      }
    }
  }

  void ReadCards() {
    // A management library's devices carry its indexes. A partitioned GPU has several of them.
    static constexpr LazyRE2 kManaged = {R"((nvml|rsmi|ze)(\d+))"};
    for (hwloc_obj_t os : All(HWLOC_OBJ_OS_DEVICE)) {
      std::string library;
      uint32_t index = 0;
      if (!RE2::FullMatch(NameOf(os), *kManaged, &library, &index)) continue;
      const v1::Vendor vendor = library == "nvml"   ? v1::VENDOR_NVIDIA
                                : library == "rsmi" ? v1::VENDOR_AMD
                                                    : v1::VENDOR_UNKNOWN;
      v1::Card& card =
          AddCard(os->parent->type == HWLOC_OBJ_PCI_DEVICE ? os->parent : os, vendor, index);
      ReadVendorFacts(os, card);
      card_of_[os] = card.index();
    }
    for (hwloc_obj_t device : PciDevices()) {
      const v1::Vendor vendor = AcceleratorVendor(device);
      if (vendor != v1::VENDOR_UNKNOWN && !card_of_.contains(device)) AddCard(device, vendor, 0);
    }
    std::sort(host_.mutable_cards()->begin(), host_.mutable_cards()->end(),
              [](const v1::Card& a, const v1::Card& b) { return a.index() < b.index(); });
    // A UUID that several cards have was blanked out, and identifies none.
    std::map<std::string, int> owners;
    for (const v1::Card& card : host_.cards()) ++owners[card.uuid()];
    for (v1::Card& card : *host_.mutable_cards()) {
      if (owners[card.uuid()] > 1) card.clear_uuid();
    }
  }

  void ReadNics() {
    for (hwloc_obj_t device : PciDevices()) {
      v1::Nic nic;
      for (hwloc_obj_t os = device->io_first_child; os != nullptr; os = os->next_sibling) {
        if (os->type != HWLOC_OBJ_OS_DEVICE) continue;
        const hwloc_obj_osdev_type_t type = os->attr->osdev.type;
        if (type == HWLOC_OBJ_OSDEV_NETWORK && nic.name().empty()) nic.set_name(NameOf(os));
        if (type == HWLOC_OBJ_OSDEV_OPENFABRICS) nic.set_rdma_device(NameOf(os));
      }
      if (nic.name().empty()) nic.set_name(nic.rdma_device());
      if (nic.name().empty()) continue;
      Locate(device, nic);
      *host_.add_nics() = std::move(nic);
    }
  }

  void ReadLinks(const char* matrix_name, v1::LinkType type) {
    unsigned count = 1;
    hwloc_distances_s* matrix = nullptr;
    if (hwloc_distances_get_by_name(hwloc_, matrix_name, &count, &matrix, 0) != 0 || count == 0) {
      return;
    }
    const size_t size = matrix->nbobjs;
    const std::vector<uint64_t> direct(matrix->values, matrix->values + size * size);
    hwloc_distances_transform(hwloc_, matrix, HWLOC_DISTANCES_TRANSFORM_TRANSITIVE_CLOSURE, nullptr,
                              0);
    for (size_t a = 0; a < size; ++a) {
      for (size_t b = a + 1; b < size; ++b) {
        if (!card_of_.contains(matrix->objs[a]) || !card_of_.contains(matrix->objs[b])) continue;
        const size_t cell = a * size + b;
        const uint64_t speed = std::max<uint64_t>(direct[cell], matrix->values[cell]);
        if (speed == 0) continue;
        v1::Link& link = AddLink(card_of_[matrix->objs[a]], card_of_[matrix->objs[b]], type, host_);
        link.set_megabytes_per_second(speed);
        link.set_switched(direct[cell] == 0);
      }
    }
    hwloc_distances_release(hwloc_, matrix);
  }

  hwloc_topology_t hwloc_;
  v1::Topology host_;
  std::vector<hwloc_obj_t> cpu_nodes_;
  std::map<hwloc_obj_t, uint32_t> card_of_;
  std::set<uint32_t> indexes_;
};

}  // namespace

absl::StatusOr<v1::Topology> ReadThisHost() {
  const Hwloc hwloc = NewHwloc(/*reads_xml=*/!GetEnv("HWLOC_XMLFILE").empty());
  // Where they are built in rather than plug-ins.
  for (const char* component : {"cuda", "gl", "levelzero", "nvml", "opencl", "rsmi"}) {
    hwloc_topology_set_components(hwloc.get(), HWLOC_TOPOLOGY_COMPONENTS_FLAG_BLACKLIST, component);
  }
  // Show the whole host even inside a cpuset, and do not visit each CPU to ask for its CPUID.
  hwloc_topology_set_flags(hwloc.get(), HWLOC_TOPOLOGY_FLAG_INCLUDE_DISALLOWED |
                                            HWLOC_TOPOLOGY_FLAG_DONT_CHANGE_BINDING);
  if (hwloc_topology_load(hwloc.get()) != 0) return ErrnoError("cannot read this host");
  return HostReader(hwloc.get()).Read();
}

absl::StatusOr<v1::Topology> ReadHwlocXml(absl::string_view xml) {
  ASSIGN_OR_RETURN(const std::vector<Line> lines, CleanLines(xml));
  const auto has = [](const char* text) {
    return [text](const Line& line) { return absl::StrContains(line.text, text); };
  };
  const auto first = std::ranges::find_if(lines, has("<topology"));
  if (first == lines.end())
    return ForeignText(lines, "hwloc's XML, as `lstopo FILE.xml` writes it");
  const auto last = std::find_if(first, lines.end(), has("</topology>"));
  if (last == lines.end())
    return LineError(lines.back(), "the XML is cut short before </topology>");
  if (const auto next = std::find_if(last + 1, lines.end(), has("<topology"));
      next != lines.end()) {
    return LineError(*next, "a second topology begins here; give one host's");
  }

  // One element a line, without the text around them, suits both of hwloc's XML parsers.
  std::string document =
      "<?xml version=\"1.0\" encoding=\"UTF-8\"?>\n"
      "<!DOCTYPE topology SYSTEM \"hwloc2.dtd\">\n";
  for (auto line = first; line <= last; ++line) {
    absl::StrAppend(&document, line->text.substr(line == first ? line->text.find("<topology") : 0),
                    "\n");
  }
  const Hwloc hwloc = NewHwloc(/*reads_xml=*/true);
  if (hwloc_topology_set_xmlbuffer(hwloc.get(), document.c_str(), document.size() + 1) == 0 &&
      hwloc_topology_load(hwloc.get()) == 0) {
    return HostReader(hwloc.get()).Read();
  }
  if (absl::StrContains(first->text, "<topology version=\"3")) {
    return LineError(*first, "this is XML version 3, which hwloc " HWLOC_VERSION
                             " cannot read; "
                             "export it with `lstopo --export-xml-flags v2 FILE.xml`");
  }
  return LineError(*first,
                   "hwloc cannot read the topology that begins here; "
                   "`HWLOC_XML_VERBOSE=1 lstopo -i FILE` says why");
}

}  // namespace coord::discovery
