#include "agent/probe/gloo_group.h"

#include <dlfcn.h>
#include <gloo/allgather.h>
#include <gloo/allreduce.h>
#include <gloo/alltoall.h>
#include <gloo/broadcast.h>
#include <gloo/common/error.h>
#include <gloo/config.h>
#include <gloo/math.h>
#include <gloo/transport/tcp/device.h>

#include <algorithm>
#include <string>
#include <vector>

namespace coord::probe {
namespace {

// Gloo's own collectives have slots whose top byte is not 0.
constexpr uint64_t kSlot = 0;

// Unlike Gloo's rendezvous, this needs no store, and gives each rank only its own addresses.
class Mesh : public gloo::Context {
 public:
  Mesh(int rank, int ranks, const gloo::transport::tcp::attr& where) : Context(rank, ranks) {
    setTimeout(std::chrono::hours(24 * 7));  // Deadlines are the watchdog's.
    device_ = gloo::transport::tcp::CreateDevice(where);
    transportContext_ = device_->createContext(rank, ranks);
    transportContext_->setTimeout(getTimeout());
    for (int peer = 0; peer < ranks; ++peer) {
      addresses.push_back(peer == rank ? std::vector<char>()
                                       : transportContext_->createPair(peer)->address().bytes());
    }
  }

  std::vector<std::vector<char>> addresses;
};

class Group final : public GlooGroup {
 public:
  const char* Path() const override {
    Dl_info found{};
    return dladdr(reinterpret_cast<void*>(&gloo::allreduce), &found) != 0 ? found.dli_fname : "";
  }

  const char* Version() const override { return version_.c_str(); }

  Error Open(int rank, int ranks, const char* interface, const char* address) override {
    return Catching([&] {
      gloo::transport::tcp::attr where;
      where.iface = interface;
      where.hostname = address;
      mesh_ = std::make_shared<Mesh>(rank, ranks, where);
    });
  }

  std::string_view AddressFor(int peer) const override {
    return {mesh_->addresses[peer].data(), mesh_->addresses[peer].size()};
  }

  Error Connect(int peer, std::string_view address) override {
    return Catching([&] { mesh_->getPair(peer)->connect({address.begin(), address.end()}); });
  }

  Error AllReduce(float* input, float* output, size_t count) override {
    return Catching([&] {
      gloo::AllreduceOptions options(mesh_);
      if (input != output) options.setInput(input, count);
      options.setOutput(output, count);
      options.setReduceFunction([](void* sum, const void* a, const void* b, size_t size) {
        gloo::sum<float>(sum, a, b, size);
      });
      gloo::allreduce(options);
    });
  }

  Error AllGather(float* input, float* output, size_t count) override {
    return Catching([&] {
      gloo::AllgatherOptions options(mesh_);
      if (input != output + mesh_->rank * count) options.setInput(input, count);
      options.setOutput(output, count * mesh_->size);
      gloo::allgather(options);
    });
  }

  // Gloo has one only as a class that is bound to one buffer and works in place.
  Error ReduceScatter(float* input, float* output, size_t count) override {
    return Catching([&] {
      Copy(input + mesh_->rank * count, output, count);
      received_.resize(std::max(received_.size(), count));
      for (int distance = 1; distance < mesh_->size; ++distance) {
        Shift(distance, input + Ahead(distance) * count, received_.data(), count);
        gloo::sum<float>(output, output, received_.data(), count);
      }
    });
  }

  Error Broadcast(float* input, float* output, size_t count) override {
    return Catching([&] {
      gloo::BroadcastOptions options(mesh_);
      if (mesh_->rank == 0 && input != output) options.setInput(input, count);
      options.setOutput(output, count);
      options.setRoot(0);
      gloo::broadcast(options);
    });
  }

  Error AllToAll(float* input, float* output, size_t count) override {
    return Catching([&] {
      gloo::AlltoallOptions options(mesh_);
      options.setInput(input, count * mesh_->size);
      options.setOutput(output, count * mesh_->size);
      gloo::alltoall(options);
    });
  }

  Error SendReceive(float* input, float* output, size_t count) override {
    return Catching(
        [&] { mesh_->size == 1 ? Copy(input, output, count) : Shift(1, input, output, count); });
  }

 private:
  static void Copy(const float* from, float* to, size_t count) {
    if (from != to) std::copy_n(from, count, to);
  }

  int Ahead(int distance) const { return (mesh_->rank + distance) % mesh_->size; }

  // Every rank sends to the one that is `distance` ahead of it.
  void Shift(int distance, float* input, float* output, size_t count) {
    const auto sent = mesh_->createUnboundBuffer(input, count * sizeof(float));
    const auto received = mesh_->createUnboundBuffer(output, count * sizeof(float));
    received->recv(Ahead(mesh_->size - distance), kSlot);
    sent->send(Ahead(distance), kSlot);
    received->waitRecv();
    sent->waitSend();
  }

  template <typename Step>
  Error Catching(Step step) {
    try {
      step();
      return {};
    } catch (const std::exception& error) {
      message_ = error.what();
      return {message_.c_str(), dynamic_cast<const gloo::IoException*>(&error) != nullptr};
    }
  }

  const std::string version_ =
      gloo::MakeString(GLOO_VERSION_MAJOR, ".", GLOO_VERSION_MINOR, ".", GLOO_VERSION_PATCH);
  std::shared_ptr<Mesh> mesh_;
  std::vector<float> received_;
  std::string message_;
};

}  // namespace

GlooGroup* CoordGlooGroup() {
  static Group group;
  return &group;
}

}  // namespace coord::probe
