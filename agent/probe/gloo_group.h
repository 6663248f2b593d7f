// The border between coord-probe and coord-probe-gloo.so. Gloo comes only as a shared C++ library;
// in a module, neither it nor its libstdc++ is needed to test cards. Only plain data crosses.
#pragma once

#include <cstddef>
#include <string_view>

namespace coord::probe {

class GlooGroup {
 public:
  struct Error {
    const char* message = nullptr;  // Null if there is none. Valid until the next call.
    bool of_connection = false;
  };

  virtual const char* Path() const = 0;
  virtual const char* Version() const = 0;

  // On `interface`, or else on `address`.
  virtual Error Open(int rank, int ranks, const char* interface, const char* address) = 0;
  virtual std::string_view AddressFor(int peer) const = 0;
  virtual Error Connect(int peer, std::string_view address) = 0;

  // The arguments are those of a Call.
  virtual Error AllReduce(float* input, float* output, size_t count) = 0;
  virtual Error AllGather(float* input, float* output, size_t count) = 0;
  virtual Error ReduceScatter(float* input, float* output, size_t count) = 0;
  virtual Error Broadcast(float* input, float* output, size_t count) = 0;
  virtual Error AllToAll(float* input, float* output, size_t count) = 0;
  virtual Error SendReceive(float* input, float* output, size_t count) = 0;

 protected:
  ~GlooGroup() = default;
};

// The process's one group.
extern "C" GlooGroup* CoordGlooGroup();

}  // namespace coord::probe
