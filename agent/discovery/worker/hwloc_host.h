#pragma once

#include "common/status/status.h"
#include "coord/v1/hardware.pb.h"

namespace coord::discovery {

// CPUs, memory, NICs and the cards on the PCI bus. No vendor's code is run.
absl::StatusOr<v1::Topology> ReadThisHost();

// The same from `lstopo FILE.xml`, with what that recorded from vendors' libraries.
absl::StatusOr<v1::Topology> ReadHwlocXml(absl::string_view xml);

}  // namespace coord::discovery
