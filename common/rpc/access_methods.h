// The Access service of access_service.proto.
#pragma once

#include "common/rpc/stream.h"
#include "coord/v1/access_service.pb.h"

namespace coord::rpc {

inline constexpr Method<v1::IssueRequest, v1::IssueResponse> kIssue{"/coord.v1.Access/Issue"};
inline constexpr Method<v1::ListCredentialsRequest, v1::CredentialList> kListCredentials{
    "/coord.v1.Access/ListCredentials"};
inline constexpr Method<v1::RevokeRequest, v1::CredentialList> kRevoke{"/coord.v1.Access/Revoke"};
inline constexpr Method<v1::RenewRequest, v1::RenewResponse> kRenew{"/coord.v1.Access/Renew"};
inline constexpr Method<v1::RenewRequest, v1::RenewResponse> kRenewNode{
    "/coord.v1.Access/RenewNode"};

}  // namespace coord::rpc
