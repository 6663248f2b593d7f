// One vendor's library or tool. Any call may hang or crash; the parent process deals with that.
#pragma once

#include <cstring>
#include <memory>
#include <string>

#include "common/health/ascend.h"
#include "common/status/status.h"
#include "common/text/display.h"
#include "coord/v1/hardware.pb.h"

namespace coord::discovery {

// See Request in protocol.h. An error about a card makes it unusable, and PermissionDenied
// withholds it too. DataLoss: the card is gone for certain. What a driver does not support stays
// unset.
class Driver {
 public:
  virtual ~Driver() = default;
  virtual const char* name() const = 0;
  virtual absl::Status List(v1::Topology& all) = 0;
  virtual absl::Status Survey() { return absl::OkStatus(); }
  virtual absl::Status Describe(v1::Card& card) = 0;
  // Unimplemented: the card is sound, but its processes cannot be seen.
  virtual absl::Status Sample(v1::Card& card) = 0;
  virtual absl::Status Link(v1::Topology& cards) = 0;
  virtual absl::StatusOr<HealthProblems> Examine(const v1::Card& card) = 0;
};

// NotFound: it is not installed.
absl::StatusOr<std::unique_ptr<Driver>> OpenNvml();
absl::StatusOr<std::unique_ptr<Driver>> OpenDcmi(const FaultTable& faults);
absl::StatusOr<std::unique_ptr<Driver>> OpenNpuSmi(const FaultTable& faults);

// NotFound: it is not installed, or lacks a library of its own.
absl::StatusOr<void*> LoadLibrary(const char* name);

// Adds a process, with its user and program where /proc shows them.
void AddProcess(uint32_t pid, v1::Card& card);

// The text in a buffer that a library has filled, terminated or not.
template <size_t kSize>
std::string TextIn(const char (&buffer)[kSize]) {
  return Printable({buffer, strnlen(buffer, kSize)});
}

}  // namespace coord::discovery
