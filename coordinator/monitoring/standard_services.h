#pragma once

#include <list>

#include "common/rpc/router.h"
#include "foreign/grpc_health.pb.h"
#include "foreign/grpc_reflection.pb.h"

namespace coord {

// gRPC's health service, for anyone, and its reflection service, for users. Both describe what the
// router has. gRPC's own would know only of generated services, and would bypass the router.
class StandardServices {
 public:
  explicit StandardServices(rpc::Router& router);

 private:
  using Question = grpc::reflection::v1::ServerReflectionRequest;
  using Conversation = rpc::Stream<Question, grpc::reflection::v1::ServerReflectionResponse>;
  using Watch =
      rpc::Stream<grpc::health::v1::HealthCheckRequest, grpc::health::v1::HealthCheckResponse>;

  void Converse(const Question& first, Conversation opened);

  const rpc::Router& router_;
  std::list<Watch> watches_;
  std::list<Conversation> conversations_;
};

}  // namespace coord
