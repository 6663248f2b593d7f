#pragma once

#include <dlfcn.h>
#include <link.h>

#include <memory>
#include <string>
#include <vector>

#include "absl/types/span.h"
#include "agent/probe/failure.h"
#include "agent/probe/place.h"
#include "agent/probe/rendezvous.h"
#include "common/text/display.h"

namespace coord::probe {

// The pointers are the device's. In place, they overlap as NCCL has them do.
struct Call {
  v1::Collective collective;
  float* input;
  float* output;
  uint64_t count;  // As in Shape.
};

// Buffers and collectives, and nothing else. Sums are of floats, and rank 0 is the root.
// Any call may block for ever. Errors are made by Failure.
class Backend {
 public:
  virtual ~Backend() = default;

  virtual std::vector<v1::ProbeLibrary> Libraries() const = 0;

  // In this order.
  virtual absl::Status Open() = 0;
  virtual absl::Status Connect(Rendezvous& rendezvous) = 0;
  virtual absl::StatusOr<float*> Allocate(uint64_t count) = 0;  // Until the process ends.

  virtual absl::Status Write(absl::Span<const float> values, float* device) = 0;
  virtual absl::Status Read(float* device, absl::Span<float> values) = 0;
  virtual absl::Status Start(const Call& call) = 0;
  // For all that was started.
  virtual absl::Status Wait() = 0;

  virtual absl::Status Close() = 0;
};

// These only load libraries.
absl::StatusOr<std::unique_ptr<Backend>> LoadGloo(const Place& place);
absl::StatusOr<std::unique_ptr<Backend>> LoadHccl(const Place& place);
absl::StatusOr<std::unique_ptr<Backend>> LoadNccl(const Place& place);

// What a SharedFunction gives if its library lacks it.
inline constexpr int kNoSuchFunction = -1'000'000;

inline absl::Status NoSuchFunction(absl::string_view name) {
  return Failure(v1::PROBE_OUTCOME_LIBRARY_MISSING, "the library is too old to have ", name);
}

inline absl::StatusOr<void*> LoadLibrary(const std::string& file, absl::string_view advice) {
  if (void* library = dlopen(file.c_str(), RTLD_LAZY | RTLD_LOCAL)) return library;
  return Failure(v1::PROBE_OUTCOME_LIBRARY_MISSING, dlerror(), "; ", advice);
}

inline v1::ProbeLibrary DescribeLibrary(void* library, const std::string& name,
                                        const std::string& version) {
  v1::ProbeLibrary description;
  description.set_name(name);
  description.set_version(version);
  const link_map* loaded = nullptr;
  if (dlinfo(library, RTLD_DI_LINKMAP, static_cast<void*>(&loaded)) == 0)
    description.set_path(Printable(loaded->l_name));
  return description;
}

// What a function that returns a message says, if the library has it.
template <typename... Arguments>
std::string TextFrom(void* library, const char* function, Arguments... arguments) {
  const auto get = reinterpret_cast<const char* (*)(Arguments...)>(dlsym(library, function));
  const char* text = get == nullptr ? nullptr : get(arguments...);
  return text == nullptr ? "" : text;
}

}  // namespace coord::probe
