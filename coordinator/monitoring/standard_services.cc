#include "coordinator/monitoring/standard_services.h"

#include <google/protobuf/descriptor.h>
#include <google/protobuf/descriptor.pb.h>

#include <algorithm>
#include <set>
#include <string>
#include <vector>

namespace coord {
namespace {

using google::protobuf::DescriptorPool;
using google::protobuf::FileDescriptor;
using grpc::health::v1::HealthCheckRequest;
using grpc::health::v1::HealthCheckResponse;
using Question = grpc::reflection::v1::ServerReflectionRequest;
using Answer = grpc::reflection::v1::ServerReflectionResponse;

constexpr rpc::Method<HealthCheckRequest, HealthCheckResponse> kCheck{
    "/grpc.health.v1.Health/Check"};
constexpr rpc::Method<HealthCheckRequest, HealthCheckResponse> kWatch{
    "/grpc.health.v1.Health/Watch"};
// The two versions differ only in name, and clients know one or the other.
constexpr rpc::Method<Question, Answer> kReflect[] = {
    {"/grpc.reflection.v1.ServerReflection/ServerReflectionInfo"},
    {"/grpc.reflection.v1alpha.ServerReflection/ServerReflectionInfo"}};

std::set<std::string> ServicesOf(const rpc::Router& router) {
  std::set<std::string> services;
  for (const std::string& path : router.Paths()) {
    const std::string name = path.substr(1, path.rfind('/') - 1);
    if (DescriptorPool::generated_pool()->FindServiceByName(name) != nullptr) services.insert(name);
  }
  return services;
}

HealthCheckResponse HealthOf(const rpc::Router& router, const std::string& service) {
  HealthCheckResponse response;
  response.set_status(service.empty() || ServicesOf(router).contains(service)
                          ? HealthCheckResponse::SERVING
                          : HealthCheckResponse::SERVICE_UNKNOWN);
  return response;
}

void AddWithImports(const FileDescriptor* first, Answer& answer) {
  std::vector<const FileDescriptor*> files = {first};
  for (size_t next = 0; next < files.size(); ++next) {
    const FileDescriptor& file = *files[next];
    google::protobuf::FileDescriptorProto description;
    file.CopyTo(&description);
    answer.mutable_file_descriptor_response()->add_file_descriptor_proto(
        description.SerializeAsString());
    for (int i = 0; i < file.dependency_count(); ++i) {
      if (std::ranges::count(files, file.dependency(i)) == 0) files.push_back(file.dependency(i));
    }
  }
}

Answer Reflect(const rpc::Router& router, const Question& question) {
  Answer answer;
  answer.set_valid_host(question.host());
  *answer.mutable_original_request() = question;
  if (question.has_list_services()) {
    for (const std::string& name : ServicesOf(router)) {
      answer.mutable_list_services_response()->add_service()->set_name(name);
    }
    return answer;
  }
  const DescriptorPool& pool = *DescriptorPool::generated_pool();
  const FileDescriptor* file =
      question.has_file_by_filename()
          ? pool.FindFileByName(question.file_by_filename())
          : pool.FindFileContainingSymbol(question.file_containing_symbol());
  if (file != nullptr) {
    AddWithImports(file, answer);
  } else {
    answer.mutable_error_response()->set_error_code(static_cast<int>(absl::StatusCode::kNotFound));
    answer.mutable_error_response()->set_error_message("there is no such file or symbol");
  }
  return answer;
}

}  // namespace

StandardServices::StandardServices(rpc::Router& router) : router_(router) {
  router.HandleUnary(
      kCheck, Role::kAnonymous,
      [this](const Identity&, const auto& request) -> absl::StatusOr<HealthCheckResponse> {
        HealthCheckResponse response = HealthOf(router_, request.service());
        if (response.status() == HealthCheckResponse::SERVING) return response;
        return absl::NotFoundError("the coordinator has no such service");
      });
  // The status never changes: the call ends when the coordinator does.
  router.Handle(
      kWatch, Role::kAnonymous, [this](const Identity&, const auto& request, Watch opened) {
        const auto watch = watches_.insert(watches_.end(), std::move(opened));
        watch->Listen({.closed = [this, watch](const absl::Status&) { watches_.erase(watch); }});
        watch->Send(HealthOf(router_, request.service()));
      });
  for (const auto& method : kReflect) {
    router.Handle(method, Role::kUser, [this](const Identity&, const auto& first, auto stream) {
      Converse(first, std::move(stream));
    });
  }
}

void StandardServices::Converse(const Question& first, Conversation opened) {
  const auto stream = conversations_.insert(conversations_.end(), std::move(opened));
  const auto reply = [this, stream](const Question& question) {
    stream->Send(Reflect(router_, question));
    stream->SetReading(!stream->congested());
  };
  stream->Listen({.message = reply,
                  .closed = [this, stream](const absl::Status&) { conversations_.erase(stream); },
                  .drained = [stream] { stream->SetReading(true); },
                  .half_closed =
                      [this, stream] {
                        stream->Finish(absl::OkStatus());
                        conversations_.erase(stream);
                      }});
  reply(first);
}

}  // namespace coord
