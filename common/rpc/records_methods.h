// The Records service of records_service.proto.
#pragma once

#include "common/rpc/stream.h"
#include "coord/v1/records_service.pb.h"

namespace coord::rpc {

inline constexpr Method<v1::ListEventsRequest, v1::EventList> kListEvents{
    "/coord.v1.Records/ListEvents"};
inline constexpr Method<v1::BackupRequest, v1::BackupPiece> kBackup{"/coord.v1.Records/Backup"};

}  // namespace coord::rpc
