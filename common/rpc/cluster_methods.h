// The Cluster service of cluster_service.proto.
#pragma once

#include "common/rpc/stream.h"
#include "coord/v1/cluster_service.pb.h"

namespace coord::rpc {

inline constexpr Method<v1::LaunchRequest, v1::LaunchResponse> kLaunch{"/coord.v1.Cluster/Launch"};
inline constexpr Method<v1::GetJobRequest, v1::Job> kGetJob{"/coord.v1.Cluster/GetJob"};
inline constexpr Method<v1::ListJobsRequest, v1::JobList> kListJobs{"/coord.v1.Cluster/ListJobs"};
inline constexpr Method<v1::StopRequest, v1::Job> kStop{"/coord.v1.Cluster/Stop"};
inline constexpr Method<v1::FollowRequest, v1::FollowEvent> kFollow{"/coord.v1.Cluster/Follow"};
inline constexpr Method<v1::ListNodesRequest, v1::NodeList> kListNodes{
    "/coord.v1.Cluster/ListNodes"};
inline constexpr Method<v1::GetTopologyRequest, v1::ClusterTopology> kGetTopology{
    "/coord.v1.Cluster/GetTopology"};
inline constexpr Method<v1::RemoveNodeRequest, v1::Node> kRemoveNode{
    "/coord.v1.Cluster/RemoveNode"};

}  // namespace coord::rpc
