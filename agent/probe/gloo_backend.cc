#include <unistd.h>

#include <algorithm>

#include "agent/probe/backend.h"
#include "agent/probe/gloo_group.h"
#include "common/os/process.h"
#include "common/text/display.h"

namespace coord::probe {
namespace {

absl::Status Check(const GlooGroup::Error& error) {
  if (error.message == nullptr) return absl::OkStatus();
  return Failure(
      error.of_connection ? v1::PROBE_OUTCOME_PEER_FAILED : v1::PROBE_OUTCOME_LIBRARY_ERROR,
      error.message);
}

class GlooBackend : public Backend {
 public:
  GlooBackend(const Place& place, GlooGroup& group) : place_(place), group_(group) {}

  std::vector<v1::ProbeLibrary> Libraries() const override {
    v1::ProbeLibrary library;
    library.set_name("Gloo");
    library.set_path(Printable(group_.Path()));
    library.set_version(group_.Version());
    return {library};
  }

  absl::Status Open() override {
    const std::string interfaces = GetEnv("GLOO_SOCKET_IFNAME");
    const std::string interface = interfaces.substr(0, interfaces.find(','));
    std::string address = GetEnv("COORD_NODE_ADDRESS");
    if (address.empty()) address = "127.0.0.1";
    const GlooGroup::Error error =
        group_.Open(static_cast<int>(place_.rank), static_cast<int>(place_.ranks),
                    interface.c_str(), address.c_str());
    return error.message == nullptr ? absl::OkStatus()
                                    : Failure(v1::PROBE_OUTCOME_SETUP_ERROR, error.message);
  }

  absl::Status Connect(Rendezvous& rendezvous) override {
    Rendezvous::Parcels addresses;
    for (uint32_t peer = 0; peer < place_.ranks; ++peer) {
      if (peer != place_.rank) addresses[peer] = group_.AddressFor(static_cast<int>(peer));
    }
    ASSIGN_OR_RETURN(addresses, rendezvous.Exchange(addresses));
    if (addresses.size() != place_.ranks - 1 || addresses.contains(place_.rank))
      return absl::FailedPreconditionError("another rank uses another collective library");
    for (const auto& [peer, address] : addresses)
      RETURN_IF_ERROR(Check(group_.Connect(static_cast<int>(peer), address)));
    return absl::OkStatus();
  }

  absl::StatusOr<float*> Allocate(uint64_t count) override {
    // The kernel would grant more than it has, and then kill someone.
    const uint64_t memory = sysconf(_SC_PHYS_PAGES) * sysconf(_SC_PAGESIZE);
    allocated_ += count * sizeof(float);
    if (allocated_ * place_.local_ranks > memory / 2) {
      return absl::ResourceExhaustedError(
          absl::StrCat("the buffers would take over half of this host's ", FormatBytes(memory),
                       " of memory; lower --max-bytes"));
    }
    return buffers_.emplace_back(std::make_unique_for_overwrite<float[]>(count)).get();
  }

  absl::Status Write(absl::Span<const float> values, float* device) override {
    std::ranges::copy(values, device);
    return absl::OkStatus();
  }

  absl::Status Read(float* device, absl::Span<float> values) override {
    std::copy_n(device, values.size(), values.data());
    return absl::OkStatus();
  }

  absl::Status Start(const Call& call) override {
    const auto& [collective, input, output, count] = call;
    switch (collective) {
      case v1::COLLECTIVE_ALL_GATHER:
        return Check(group_.AllGather(input, output, count));
      case v1::COLLECTIVE_REDUCE_SCATTER:
        return Check(group_.ReduceScatter(input, output, count));
      case v1::COLLECTIVE_BROADCAST:
        return Check(group_.Broadcast(input, output, count));
      case v1::COLLECTIVE_ALLTOALL:
        return Check(group_.AllToAll(input, output, count));
      case v1::COLLECTIVE_SENDRECV:
        return Check(group_.SendReceive(input, output, count));
      default:
        return Check(group_.AllReduce(input, output, count));
    }
  }

  // Gloo's calls return when they are done, and it holds nothing but sockets.
  absl::Status Wait() override { return absl::OkStatus(); }
  absl::Status Close() override { return absl::OkStatus(); }

 private:
  const Place& place_;
  GlooGroup& group_;
  std::vector<std::unique_ptr<float[]>> buffers_;
  uint64_t allocated_ = 0;
};

}  // namespace

absl::StatusOr<std::unique_ptr<Backend>> LoadGloo(const Place& place) {
  ASSIGN_OR_RETURN(
      void* module,
      LoadLibrary(
          SiblingProgram("coord-probe-gloo.so"),
          "tests on CPUs need Gloo, which Debian calls libgloo0 and coord's tarball lacks"));
  const auto group = reinterpret_cast<decltype(&CoordGlooGroup)>(dlsym(module, "CoordGlooGroup"));
  if (group == nullptr) return NoSuchFunction("CoordGlooGroup");
  return std::make_unique<GlooBackend>(place, *group());
}

}  // namespace coord::probe
