#pragma once

#include "common/ranktable/rank_table.h"
#include "coord/v1/hardware.pb.h"

namespace coord::ranktable {

// What a table does not say about where it will be used.
struct Setting {
  // If it is unknown, what only some families refuse is a warning.
  v1::AscendFamily family = v1::ASCEND_FAMILY_UNKNOWN;
  bool roce_within_server = false;  // HCCL_INTRA_ROCE_ENABLE=1.
};

// Reports all that HCCL would refuse or hang on, in time linear in the table. It leaves `problems`
// sorted.
void CheckRules(const RankTable& table, const Setting& setting, Problems& problems);

// Whether any traffic goes over the devices' network ports.
bool NeedsDeviceIps(const RankTable& table, const Setting& setting);

// The part of CheckRules that is about device IPs.
void CheckDeviceIps(const RankTable& table, bool needed, Problems& problems);

// The servers of a table that has its ranks, in their order.
std::vector<const Server*> InRankOrder(const RankTable& table);

// Ascending.
std::vector<uint32_t> DeviceIds(const Server& server);

}  // namespace coord::ranktable
