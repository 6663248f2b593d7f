#pragma once

#include <string>

#include "common/flags/flags.h"
#include "coord/v1/cluster_service.pb.h"

namespace coord::cli {

// What a user has said about how ranks on Ascend cards find each other.
class HcclOptions {
 public:
  void Declare(Flags& flags);

  // Reads the rank table, if one was named.
  absl::Status Complete(v1::LaunchRequest& request) const;

 private:
  v1::HcclSpec spec_;
  std::string rank_table_;
};

}  // namespace coord::cli
