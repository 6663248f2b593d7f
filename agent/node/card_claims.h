// Keeps tethered agents on one host, whoever started them, from running jobs on the same card.
//
// A claim is a name in the abstract socket namespace. It needs no directory that all users may
// write to, and the kernel drops it when its holder dies.
#pragma once

#include <map>
#include <string>

#include "common/os/fd.h"
#include "common/status/status.h"
#include "coord/v1/hardware.pb.h"
#include "coord/v1/task.pb.h"

namespace coord::agent {

class CardClaims {
 public:
  // Learns the host's cards, and marks those that others have claimed as unusable.
  void Survey(v1::Topology& topology);

  // Holds the task's cards for as long as this exists.
  absl::Status Claim(const v1::Task& task);

 private:
  // By index. A bus id means the same to every process, as an index does not.
  std::map<uint32_t, std::string> names_;
  std::map<uint32_t, Fd> held_;
};

}  // namespace coord::agent
