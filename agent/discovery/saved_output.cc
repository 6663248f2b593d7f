#include "agent/discovery/discovery.h"
#include "agent/discovery/worker_process.h"
#include "common/hardware/hccn.h"
#include "common/hardware/identity.h"
#include "common/hardware/link_matrix.h"
#include "common/hardware/lscpu.h"
#include "common/hardware/merge.h"
#include "common/hardware/npu_smi.h"
#include "common/os/file.h"
#include "common/text/display.h"

namespace coord {
namespace {

constexpr size_t kLargestText = 8 * kMiB;
constexpr size_t kLargestXml = 64 * kMiB;

template <typename Parser>
absl::StatusOr<Picture> ReadPicture(const std::string& path, size_t limit, const Parser& parse) {
  if (path.empty()) return Picture();
  ASSIGN_OR_RETURN(const std::string text, ReadFile(path, limit));
  const std::string source = Printable(path);
  absl::StatusOr<v1::Topology> topology = parse(text);
  RETURN_IF_ERROR(WithContext(topology.status(), source));
  for (std::string& problem : *topology->mutable_problems()) {
    problem = absl::StrCat(source, ": ", problem);
  }
  return Picture{source, *std::move(topology)};
}

absl::StatusOr<Picture> ReadNpuSmi(const std::vector<std::string>& paths) {
  std::vector<NpuSmiOutput> outputs;
  std::vector<std::string> sources;
  for (const std::string& path : paths) {
    ASSIGN_OR_RETURN(const std::string text, ReadFile(path, kLargestText));
    ASSIGN_OR_RETURN(const auto found, ParseNpuSmi(sources.emplace_back(Printable(path)), text));
    outputs.insert(outputs.end(), found.begin(), found.end());
  }
  ASSIGN_OR_RETURN(v1::Topology topology, CombineNpuSmi(std::move(outputs)));
  return Picture{JoinSome(sources, " with "), std::move(topology)};
}

// Without other output, the file's ports stand for the chips.
absl::Status AddPorts(const std::string& path, Picture& ascend) {
  ASSIGN_OR_RETURN(const std::string text, ReadFile(path, kLargestText));
  const std::string source = Printable(path);
  auto ports = ParseHccnPorts(text);
  RETURN_IF_ERROR(WithContext(ports.status(), source));
  v1::Topology& topology = ascend.topology;
  if (topology.cards().empty()) {
    if (ports->size() > kMaxCards) {
      return absl::InvalidArgumentError(absl::StrCat(source, ": over ", kMaxCards, " addresses"));
    }
    ascend.source = source;
    topology.add_problems(absl::StrCat(
        source, ": this names only chips with an address; add `npu-smi info` for the whole host"));
    for (const auto& [id, port] : *ports) {
      v1::Card& card = *topology.add_cards();
      card.set_index(id);
      card.set_vendor(v1::VENDOR_ASCEND);
      card.mutable_ascend()->set_physical_id(id);
    }
  }
  std::vector<std::string> missing;
  for (v1::Card& card : *topology.mutable_cards()) {
    const auto port = ports->find(card.index());
    if (port == ports->end()) {
      missing.push_back(absl::StrCat(card.index()));
      continue;
    }
    v1::AscendChip& chip = *card.mutable_ascend();
    chip.set_device_ip(port->second.address);
    chip.set_netmask(port->second.netmask);
    if (port->second.tls_enabled) chip.set_tls_enabled(*port->second.tls_enabled);
  }
  if (!missing.empty()) {
    topology.add_problems(absl::StrCat(source, ": no address for card ", JoinSome(missing)));
  }
  return absl::OkStatus();
}

}  // namespace

absl::StatusOr<v1::Topology> ReadSavedTopology(const SavedOutput& saved) {
  const auto parse_xml = [&](const std::string& xml) {
    discovery::WorkerProcess worker({saved.worker, "host"}, CurrentEnvironment());
    worker.Send(discovery::Request::kHwlocXml, xml, std::chrono::seconds(30));
    absl::StatusOr<v1::Topology> host = worker.Receive();
    if (!absl::IsAborted(host.status())) return host;
    return decltype(host)(WithContext(host.status(), "hwloc cannot read this file"));
  };
  HostPictures pictures;
  ASSIGN_OR_RETURN(pictures.bus, ReadPicture(saved.hwloc, kLargestXml, parse_xml));
  ASSIGN_OR_RETURN(pictures.cpus, ReadPicture(saved.lscpu, kLargestText, ParseLscpu));
  ASSIGN_OR_RETURN(Picture ascend, ReadNpuSmi(saved.npu_smi));
  if (!saved.hccn_conf.empty()) RETURN_IF_ERROR(AddPorts(saved.hccn_conf, ascend));
  ASSIGN_OR_RETURN(Picture nvidia, ReadPicture(saved.nvidia_smi, kLargestText, ParseNvidiaSmiTopo));
  pictures.drivers = {std::move(ascend), std::move(nvidia)};

  MergedHost host = MergePictures(pictures);
  if (!host.contradictions.empty()) {
    return absl::InvalidArgumentError(
        absl::StrCat(host.contradictions[0], "; give files from one host"));
  }
  return std::move(host.topology);
}

}  // namespace coord
