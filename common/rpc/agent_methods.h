// The Agents service of agent_service.proto.
#pragma once

#include "common/rpc/stream.h"
#include "coord/v1/agent_service.pb.h"

namespace coord::rpc {

inline constexpr Method<v1::JoinRequest, v1::JoinResponse> kJoin{"/coord.v1.Agents/Join"};
inline constexpr Method<v1::AgentMessage, v1::CoordinatorMessage> kControl{
    "/coord.v1.Agents/Control"};
inline constexpr Method<v1::NodeOutput, v1::OutputReceipt> kSendOutput{
    "/coord.v1.Agents/SendOutput"};
inline constexpr Method<v1::FetchUploadRequest, v1::UploadPiece> kFetchUpload{
    "/coord.v1.Agents/FetchUpload"};

}  // namespace coord::rpc
