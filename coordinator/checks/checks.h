#pragma once

#include <cstdint>
#include <map>
#include <memory>

#include "common/rpc/router.h"
#include "coordinator/fleet/services.h"

namespace coord {

// Serves `coordctl check`.
class Checks {
 public:
  Checks(const Services& services, rpc::Router& router);
  ~Checks();

 private:
  struct Call;
  uint64_t next_call_ = 0;
  std::map<uint64_t, std::unique_ptr<Call>> calls_;
};

}  // namespace coord
