#include "agent/kubelet/pod_cards.h"

#include <algorithm>
#include <tuple>
#include <utility>

#include "absl/strings/ascii.h"
#include "absl/strings/match.h"
#include "absl/strings/str_split.h"
#include "common/grpc/transport.h"
#include "common/log/log.h"
#include "common/text/display.h"

namespace coord::agent {
namespace {

constexpr rpc::Method<kubelet::ListRequest, kubelet::PodList> kList{"/v1.PodResourcesLister/List"};
constexpr absl::Duration kInterval = absl::Seconds(2);
constexpr absl::Duration kDeadline = absl::Seconds(5);
constexpr size_t kUuidLength = 40;

// Of a device plugin's resource, or of a driver for dynamic allocation.
v1::Vendor VendorOf(absl::string_view resource, absl::string_view id) {
  // A card that has MIG instances is unusable as it is.
  if (absl::StartsWith(id, "MIG-")) return v1::VENDOR_UNKNOWN;
  // NVIDIA's network cards are resources of nvidia.com too, and GPUs can be given any name.
  if (absl::StartsWith(id, "GPU-") || absl::StartsWith(resource, "nvidia.com/gpu") ||
      resource == "gpu.nvidia.com") {
    return v1::VENDOR_NVIDIA;
  }
  const std::string name = absl::AsciiStrToLower(resource);
  const bool ascend = absl::StrContains(name, "ascend") ||
                      (absl::StrContains(name, "huawei.com") && absl::StrContains(name, "npu"));
  return ascend ? v1::VENDOR_ASCEND : v1::VENDOR_UNKNOWN;
}

// Empty if `id` does not tell. GKE's nvidia3 and dynamic allocation's gpu-3 do not: they count by
// device file, which is not NVML's order.
std::string CardNamedBy(v1::Vendor vendor, absl::string_view id) {
  if (vendor == v1::VENDOR_NVIDIA) {
    // A share of a card is its UUID and then "::2".
    const bool has_uuid = absl::StartsWith(id, "GPU-") && id.size() >= kUuidLength;
    return has_uuid ? std::string(id.substr(0, kUuidLength)) : "";
  }
  // Ascend910-3 is chip 3, and Ascend910-2c-100-3 is a virtual part of it.
  const std::vector<std::string> parts = absl::StrSplit(id, '-');
  const bool known_form = (parts.size() == 2 || parts.size() == 4) &&
                          (absl::StartsWith(id, "Ascend") || parts[0] == "npu");
  return known_form && std::ranges::all_of(parts.back(), absl::ascii_isdigit) ? parts.back() : "";
}

}  // namespace

void KubeletOptions::Declare(Flags& flags) {
  flags.Text("--kubelet-socket", "FILE",
             "The kubelet's pod-resources socket: jobs get no cards that pods hold", socket);
  flags.Text("--kubelet-own-pod", "NAMESPACE/NAME", "The agent's pod, whose cards jobs do get",
             own_pod);
  flags.Switch("--kubelet-whole-node", "Count a pod that holds any card as holding all",
               whole_node);
}

bool PodCards::Hold::Covers(const v1::Card& candidate) const {
  if (candidate.vendor() != vendor) return false;
  if (card.empty()) return true;
  return vendor == v1::VENDOR_NVIDIA ? absl::EqualsIgnoreCase(card, candidate.uuid())
                                     : card == absl::StrCat(candidate.index());
}

PodCards::PodCards(EventLoop& loop, KubeletOptions options, Callback changed)
    : options_(std::move(options)), changed_(std::move(changed)), timer_(loop, [this] {
        if (!call_) return Ask();
        OnAnswer(absl::DeadlineExceededError(
            absl::StrCat("the kubelet at ", options_.socket, " does not answer")));
      }) {
  if (options_.socket.empty()) return;
  contact_ = absl::UnknownError("the kubelet has yet to answer");
  channel_ = rpc::DialForeign(loop, options_.socket, "the kubelet at " + options_.socket);
  Ask();
}

void PodCards::Ask() {
  timer_.Start(kDeadline);
  call_ = rpc::StartUnary(*channel_, kList, {}, std::bind_front(&PodCards::OnAnswer, this));
}

void PodCards::OnAnswer(const absl::StatusOr<kubelet::PodList>& answer) {
  call_ = {};
  timer_.Start(kInterval);
  std::vector<Hold> holds = answer.ok() ? HoldsOf(*answer) : std::vector<Hold>();
  if (answer.status() == contact_ && holds == holds_) return;
  if (!answer.ok()) {
    LogWarning("no card is handed out until the kubelet says which ones pods hold: ",
               answer.status().message());
  } else if (!contact_.ok()) {
    LogInfo("the kubelet answers at ", options_.socket);
  }
  contact_ = answer.status();
  holds_ = std::move(holds);
  changed_();
}

std::vector<PodCards::Hold> PodCards::HoldsOf(const kubelet::PodList& list) const {
  std::vector<Hold> holds;
  for (const kubelet::Pod& pod : list.pods()) {
    const std::string name = absl::StrCat(pod.space(), "/", pod.name());
    if (name == options_.own_pod) continue;
    const auto add = [&](const std::string& resource, const std::string& id) {
      const v1::Vendor vendor = VendorOf(resource, id);
      if (vendor == v1::VENDOR_UNKNOWN) return;
      Hold hold{"pod " + Printable(name), vendor,
                options_.whole_node ? "" : CardNamedBy(vendor, id)};
      if (hold.card.empty())
        absl::StrAppend(&hold.holder, ", whose ", Quoted(id), " may be any card");
      holds.push_back(std::move(hold));
    };
    for (const kubelet::Container& container : pod.containers()) {
      for (const auto& devices : container.devices()) {
        for (const std::string& id : devices.ids()) add(devices.resource(), id);
      }
      for (const auto& claim : container.claims()) {
        for (const auto& device : claim.devices()) add(device.driver(), device.name());
      }
    }
  }
  // The kubelet's order differs from call to call. Holders that are certain come first.
  std::ranges::sort(holds, [](const Hold& a, const Hold& b) {
    return std::tie(b.card, a.holder) < std::tie(a.card, b.holder);
  });
  return holds;
}

void PodCards::Mark(v1::Topology& topology) const {
  if (!contact_.ok()) {
    topology.add_problems("it is not known which cards pods hold: " +
                          Printable(contact_.message()));
  }
  for (v1::Card& card : *topology.mutable_cards()) {
    if (!contact_.ok())
      card.set_holder("an unknown pod, perhaps: " + Printable(contact_.message()));
    const auto hold = std::ranges::find_if(holds_, [&](const Hold& h) { return h.Covers(card); });
    if (hold != holds_.end()) card.set_holder(hold->holder);
  }
}

void PodCards::AddMetrics(Metrics& metrics) const {
  if (!channel_) return;
  metrics.Family("coord_agent_kubelet_up", "Whether the kubelet says which cards pods hold.")
      .Add(contact_.ok());
}

}  // namespace coord::agent
