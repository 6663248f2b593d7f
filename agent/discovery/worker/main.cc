// coord-discover runs hwloc and vendors' code for the agent and coordctl. See ../protocol.h.
#include <poll.h>
#include <sys/prctl.h>
#include <sys/socket.h>

#include <algorithm>
#include <csignal>
#include <cstdio>

#include "agent/discovery/protocol.h"
#include "agent/discovery/worker/driver.h"
#include "agent/discovery/worker/hwloc_host.h"
#include "common/flags/version.h"
#include "common/hardware/hccn.h"
#include "common/hardware/identity.h"
#include "common/net/address.h"
#include "common/os/file.h"
#include "common/os/process.h"

namespace coord::discovery {
namespace {

void AddProblem(const std::string& problem, v1::Topology& topology) {
  const auto& known = topology.problems();
  if (std::find(known.begin(), known.end(), problem) == known.end()) topology.add_problems(problem);
}

// An IPv6 address has many spellings.
bool SameAddress(const std::string& a, const std::string& b) {
  const std::optional<std::string> bytes = PackAddress(a);
  return a == b || (bytes && bytes == PackAddress(b));
}

absl::StatusOr<std::unique_ptr<Driver>> OpenAscend(const std::string& fault_codes) {
  ASSIGN_OR_RETURN(const FaultTable faults, LoadFaultTable(fault_codes));
  absl::StatusOr<std::unique_ptr<Driver>> library = OpenDcmi(faults);
  if (library.ok()) return library;
  absl::StatusOr<std::unique_ptr<Driver>> tool = OpenNpuSmi(faults);
  return tool.ok() ? std::move(tool) : std::move(library);
}

class Server {
 public:
  Server(absl::string_view vendor, absl::string_view hccn_conf, absl::string_view fault_codes)
      : vendor_(vendor), hccn_conf_(hccn_conf), fault_codes_(fault_codes) {}

  absl::StatusOr<v1::Topology> Answer(const Frame& frame) {
    RETURN_IF_ERROR(CheckStarterVersion("coord-discover", GetEnv(kStarterVersionVariable)));
    const auto request = static_cast<Request>(frame.tag);
    if (request == Request::kHost) return ReadThisHost();
    if (request == Request::kHwlocXml) return ReadHwlocXml(frame.bytes);
    if (driver_ == nullptr) {
      ASSIGN_OR_RETURN(driver_, vendor_ == VendorName(v1::VENDOR_NVIDIA)
                                    ? OpenNvml()
                                    : OpenAscend(fault_codes_));
    }
    v1::Topology topology;
    if (!topology.ParseFromString(frame.bytes)) return absl::InternalError("garbled request");
    RETURN_IF_ERROR(AskDriver(request, topology));
    return topology;
  }

 private:
  absl::Status AskDriver(Request request, v1::Topology& topology) {
    switch (request) {
      case Request::kList:
        RETURN_IF_ERROR(driver_->List(topology));
        (*topology.mutable_labels())[kSourceLabel] = driver_->name();
        return absl::OkStatus();
      case Request::kSurvey:
        return driver_->Survey();
      case Request::kDescribe:
        RETURN_IF_ERROR(driver_->Describe(*topology.mutable_cards(0)));
        AddConfiguredAddress(topology);
        return Sample(topology);
      case Request::kSample:
        return Sample(topology);
      case Request::kLink:
        return driver_->Link(topology);
      case Request::kExamine: {
        ASSIGN_OR_RETURN(const HealthProblems problems, driver_->Examine(topology.cards(0)));
        topology.mutable_health()->Assign(problems.begin(), problems.end());
        return absl::OkStatus();
      }
      default:
        return absl::UnimplementedError("coord-discover is from another release of coord");
    }
  }

  absl::Status Sample(v1::Topology& one) {
    v1::Card& card = *one.mutable_cards(0);
    card.clear_processes();
    absl::Status sampled = driver_->Sample(card);
    std::sort(card.mutable_processes()->begin(), card.mutable_processes()->end(),
              [](const auto& a, const auto& b) { return a.pid() < b.pid(); });
    if (!absl::IsUnimplemented(sampled)) return sampled;
    AddProblem(absl::StrCat("cannot see which processes use card ", card.index(), ": ",
                            Printable(sampled.message())),
               one);
    return absl::OkStatus();
  }

  // The file may be stale, so it counts only where the chip does not say its own address.
  void AddConfiguredAddress(v1::Topology& one) const {
    const v1::AscendChip& known = one.cards(0).ascend();
    if (!known.has_physical_id()) return;
    const absl::StatusOr<std::string> text = ReadFile(hccn_conf_, kMiB);
    if (!text.ok()) {
      if (!absl::IsNotFound(text.status())) AddProblem(Printable(text.status().message()), one);
      return;
    }
    const auto ports = ParseHccnPorts(*text);
    if (!ports.ok()) {
      AddProblem(Printable(WithContext(ports.status(), hccn_conf_).message()), one);
      return;
    }
    const auto port = ports->find(known.physical_id());
    if (port == ports->end()) return;
    if (known.device_ip().empty()) {
      v1::AscendChip& chip = *one.mutable_cards(0)->mutable_ascend();
      chip.set_device_ip(port->second.address);
      chip.set_netmask(port->second.netmask);
      if (port->second.tls_enabled) chip.set_tls_enabled(*port->second.tls_enabled);
    } else if (!SameAddress(known.device_ip(), port->second.address)) {
      *one.add_health() = MakeProblem(
          "hccn-conf-stale", v1::SEVERITY_WARNING, "hccn.conf does not have the chip's address",
          "set the right one with hccn_tool -i N -ip -s; the chip takes the file's at its next "
          "start",
          absl::StrCat("the chip has ", known.device_ip(), ", and ", Printable(hccn_conf_), " has ",
                       port->second.address));
    }
  }

  const std::string vendor_;
  const std::string hccn_conf_;
  const std::string fault_codes_;
  std::unique_ptr<Driver> driver_;
};

// An error if the parent is gone, even with a request left unread.
absl::Status AwaitRequest() {
  pollfd socket{.fd = kWorkerSocket, .events = POLLIN};
  TEMP_FAILURE_RETRY(poll(&socket, 1, -1));
  return socket.revents == POLLIN ? absl::OkStatus() : absl::AbortedError("the parent is gone");
}

int Serve(Server server) {
  prctl(PR_SET_PDEATHSIG, SIGKILL);
  while (true) {
    const absl::StatusOr<Frame> request = ReadFrame(kWorkerSocket, AwaitRequest);
    if (!request.ok()) return 0;
    const absl::StatusOr<v1::Topology> answer = server.Answer(*request);
    const Frame reply{
        static_cast<uint8_t>(answer.status().code()),
        answer.ok() ? answer->SerializeAsString() : std::string(answer.status().message())};
    if (!WriteFrame(kWorkerSocket, reply).ok()) return 0;
  }
}

}  // namespace
}  // namespace coord::discovery

int main(int argc, char** argv) {
  int type = 0;
  socklen_t size = sizeof type;
  if (argc < 2 ||
      getsockopt(coord::discovery::kWorkerSocket, SOL_SOCKET, SO_TYPE, &type, &size) != 0) {
    std::fputs("coord-discover is started by coord-agent and coordctl; try `coordctl topo`\n",
               stderr);
    return 2;
  }
  return coord::discovery::Serve({argv[1], argc > 2 ? argv[2] : "", argc > 3 ? argv[3] : ""});
}
