#pragma once

#include <memory>

#include "common/rpc/router.h"
#include "coordinator/fleet/services.h"

namespace coord {

// Serves the event log and backups.
class Records {
 public:
  Records(const Services& services, rpc::Router& router);
  ~Records();

 private:
  class Backup;
  std::unique_ptr<Backup> backup_;  // One at a time, since each takes room on the disk.
};

}  // namespace coord
