#pragma once

#include <memory>

#include "coord/v1/cluster_service.pb.h"
#include "coordinator/fleet/room.h"
#include "coordinator/fleet/services.h"
#include "coordinator/job/blame.h"

namespace coord {

class CheckRun;

// Tests the hardware of a job's plan, before an attempt or after one has failed, and quarantines
// what that proves faulty. Where agents lack the libraries, it uses the job's, and then only
// reports. Destroying it ends the tests.
class JobCheck {
 public:
  // `own` holds the job's cards. It outlives this, as do `job` and `request`, which may be null.
  // `done` is called once, on a later turn of the loop, and may destroy this.
  JobCheck(const Services& services, const v1::Job& job, const v1::LaunchRequest* request,
           const Room::Reservation& own, std::function<void(Inspection)> done);
  ~JobCheck();

 private:
  std::unique_ptr<CheckRun> run_;
};

}  // namespace coord
