#pragma once

#include "common/rpc/router.h"
#include "coordinator/fleet/services.h"

namespace coord {

// Serves health.proto. `services` must outlive `router`'s calls.
void AddHealthRoutes(rpc::Router& router, const Services& services);

}  // namespace coord
