#include <google/protobuf/descriptor.h>

#include <set>

#include "common/rpc/access_methods.h"
#include "common/rpc/agent_methods.h"
#include "common/rpc/check_methods.h"
#include "common/rpc/cluster_methods.h"
#include "common/rpc/fence_methods.h"
#include "common/rpc/health_methods.h"
#include "common/rpc/records_methods.h"
#include "common/rpc/trace_methods.h"
#include "tests/unit/support/support.h"

namespace coord::rpc {
namespace {

template <typename Request, typename Response>
std::string Signature(Method<Request, Response> method) {
  return absl::StrCat(method.path, " ", Request::descriptor()->name(), " ",
                      Response::descriptor()->name());
}

// No stubs are generated, so nothing else holds the two together.
TEST(Methods, AreExactlyThoseOfTheProtoFiles) {
  const std::set<std::string> in_headers = {Signature(kCheck),       Signature(kLaunch),
                                            Signature(kGetJob),      Signature(kListJobs),
                                            Signature(kStop),        Signature(kFollow),
                                            Signature(kListNodes),   Signature(kGetTopology),
                                            Signature(kRemoveNode),  Signature(kJoin),
                                            Signature(kControl),     Signature(kSendOutput),
                                            Signature(kFetchUpload), Signature(kJoinFences),
                                            Signature(kListEvents),  Signature(kBackup),
                                            Signature(kGetHealth),   Signature(kDrain),
                                            Signature(kUndrain),     Signature(kReadTraces),
                                            Signature(kIssue),       Signature(kListCredentials),
                                            Signature(kRevoke),      Signature(kRenew),
                                            Signature(kRenewNode)};
  std::set<std::string> in_protos;
  for (const auto* message : {v1::CheckRequest::descriptor(), v1::LaunchRequest::descriptor(),
                              v1::JoinRequest::descriptor(), v1::FencePiece::descriptor(),
                              v1::Event::descriptor(), v1::Exclusion::descriptor(),
                              v1::TraceEvent::descriptor(), v1::IssueRequest::descriptor()}) {
    const google::protobuf::ServiceDescriptor& service = *message->file()->service(0);
    for (int i = 0; i < service.method_count(); ++i) {
      const google::protobuf::MethodDescriptor& method = *service.method(i);
      in_protos.insert(absl::StrCat("/", service.full_name(), "/", method.name(), " ",
                                    method.input_type()->name(), " ",
                                    method.output_type()->name()));
    }
  }
  EXPECT_EQ(in_headers, in_protos);
}

}  // namespace
}  // namespace coord::rpc
