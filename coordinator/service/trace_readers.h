#pragma once

#include <list>
#include <memory>

#include "common/rpc/router.h"
#include "coordinator/fleet/services.h"

namespace coord {

class JobTable;

// Serves the Traces service: an errand on each node, whose output is passed on unread.
class TraceReaders {
 public:
  TraceReaders(const Services& services, JobTable& jobs, rpc::Router& router);
  ~TraceReaders();

 private:
  class Call;
  std::list<std::unique_ptr<Call>> calls_;
};

}  // namespace coord
