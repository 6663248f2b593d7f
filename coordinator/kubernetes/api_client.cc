#include "coordinator/kubernetes/api_client.h"

#include <event2/buffer.h>
#include <event2/bufferevent.h>
#include <event2/bufferevent_ssl.h>
#include <event2/http.h>
#include <google/protobuf/util/json_util.h>
#include <openssl/ssl.h>
#include <openssl/x509v3.h>

#include <memory>
#include <optional>

#include "absl/strings/ascii.h"
#include "absl/strings/str_split.h"
#include "common/os/file.h"
#include "common/os/process.h"
#include "common/text/display.h"

namespace coord::kubernetes {
namespace {

constexpr char kAccount[] = "/var/run/secrets/kubernetes.io/serviceaccount/";
constexpr absl::Duration kDeadline = absl::Seconds(10);
constexpr size_t kMaxAnswerBytes = 8 * kMiB;

struct Answer {
  int code = 0;  // 0: there was none.
  std::string body;
};

absl::StatusOr<std::string> ReadAccountFile(const char* name) {
  ASSIGN_OR_RETURN(const std::string text, ReadFile(absl::StrCat(kAccount, name), kMiB));
  return std::string(absl::StripAsciiWhitespace(text));
}

// One that accepts only the cluster's certificate for `host`. The caller owns it.
absl::StatusOr<SSL*> NewTlsSession(const std::string& host) {
  const std::unique_ptr<SSL_CTX, void (*)(SSL_CTX*)> context(SSL_CTX_new(TLS_client_method()),
                                                             SSL_CTX_free);
  const std::string authority = absl::StrCat(kAccount, "ca.crt");
  if (SSL_CTX_load_verify_locations(context.get(), authority.c_str(), nullptr) != 1) {
    return absl::UnavailableError("cannot read a certificate from " + authority);
  }
  SSL_CTX_set_min_proto_version(context.get(), TLS1_2_VERSION);
  SSL* session = SSL_new(context.get());
  SSL_set_verify(session, SSL_VERIFY_PEER, nullptr);
  if (IsIpAddress(host)) {
    X509_VERIFY_PARAM_set1_ip_asc(SSL_get0_param(session), host.c_str());
  } else {
    SSL_set1_host(session, host.c_str());
    SSL_set_tlsext_host_name(session, host.c_str());
  }
  return session;
}

void KeepAnswer(evhttp_request* request, void* target) {
  Answer& answer = static_cast<std::optional<Answer>*>(target)->emplace();
  if (request == nullptr) return;
  answer.code = evhttp_request_get_response_code(request);
  evbuffer* body = evhttp_request_get_input_buffer(request);
  answer.body.resize(evbuffer_get_length(body));
  evbuffer_remove(body, answer.body.data(), answer.body.size());
}

absl::StatusOr<Json> Interpret(const Answer& answer) {
  Json json;
  const bool parsed = google::protobuf::util::JsonStringToMessage(answer.body, &json).ok();
  if (parsed && answer.code / 100 == 2) return json;
  const std::string& reason = At(json, "message").string_value();
  const std::string message = absl::StrCat("the Kubernetes API server answers ", answer.code, ": ",
                                           Abbreviated(reason.empty() ? answer.body : reason, 400));
  if (answer.code == 404) return absl::NotFoundError(message);
  if (answer.code == 409) return absl::AbortedError(message);
  const bool general = answer.code == 401 || answer.code == 429 || answer.code > 500;
  return general ? absl::UnavailableError(message) : absl::FailedPreconditionError(message);
}

}  // namespace

const Json& At(const Json& object, absl::string_view path) {
  const Json* value = &object;
  for (const absl::string_view key : absl::StrSplit(path, '.')) {
    const auto& members = value->struct_value().fields();
    const auto member = members.find(std::string(key));
    if (member == members.end()) return Json::default_instance();
    value = &member->second;
  }
  return *value;
}

absl::StatusOr<ApiClient> ApiClient::ForThisPod(EventLoop& loop, std::function<bool()> give_up) {
  ApiClient client(loop, std::move(give_up));
  const std::string host = GetEnv("KUBERNETES_SERVICE_HOST");
  if (host.empty()) {
    return absl::FailedPreconditionError(
        "the --kubernetes options work only in a pod: KUBERNETES_SERVICE_HOST is not set");
  }
  ASSIGN_OR_RETURN(client.server_,
                   ParseHostPort(absl::StrCat(IsIpAddress(host) ? "[" + host + "]" : host, ":",
                                              GetEnv("KUBERNETES_SERVICE_PORT"))));
  ASSIGN_OR_RETURN(client.namespace_, ReadAccountFile("namespace"));
  return client;
}

absl::StatusOr<Json> ApiClient::Get(const std::string& path) {
  return Call(EVHTTP_REQ_GET, path, "application/json", "");
}

absl::StatusOr<Json> ApiClient::Create(const std::string& path, const std::string& object) {
  return Call(EVHTTP_REQ_POST, path, "application/json", object);
}

absl::StatusOr<Json> ApiClient::Patch(const std::string& path, const std::string& patch) {
  return Call(EVHTTP_REQ_PATCH, path, "application/strategic-merge-patch+json", patch);
}

absl::StatusOr<Json> ApiClient::Call(int method, const std::string& path, const char* content_type,
                                     const std::string& body) {
  // The kubelet replaces the token and the authority while the pod runs, so each call reads both.
  ASSIGN_OR_RETURN(const std::string token, ReadAccountFile("token"));
  ASSIGN_OR_RETURN(SSL* const session, NewTlsSession(server_.host));
  // The connection owns the socket, which owns the session.
  bufferevent* socket =
      bufferevent_openssl_socket_new(loop_.base(), -1, session, BUFFEREVENT_SSL_CONNECTING,
                                     BEV_OPT_CLOSE_ON_FREE | BEV_OPT_DEFER_CALLBACKS);
  std::optional<Answer> answer;
  const std::unique_ptr<evhttp_connection, void (*)(evhttp_connection*)> connection(
      evhttp_connection_base_bufferevent_new(loop_.base(), nullptr, socket, server_.host.c_str(),
                                             server_.port),
      evhttp_connection_free);
  evhttp_connection_set_max_body_size(connection.get(), kMaxAnswerBytes);

  evhttp_request* request = evhttp_request_new(KeepAnswer, &answer);
  evkeyvalq* headers = evhttp_request_get_output_headers(request);
  evhttp_add_header(headers, "Host", server_.ToString().c_str());
  evhttp_add_header(headers, "Authorization", ("Bearer " + token).c_str());
  evhttp_add_header(headers, "User-Agent", "coordd");
  evhttp_add_header(headers, "Content-Type", content_type);
  evhttp_add_header(headers, "Content-Length", absl::StrCat(body.size()).c_str());
  evbuffer_add(evhttp_request_get_output_buffer(request), body.data(), body.size());
  if (evhttp_make_request(connection.get(), request, static_cast<evhttp_cmd_type>(method),
                          path.c_str()) == 0) {
    loop_.RunFor(kDeadline, [&] { return answer || give_up_(); });
  }

  if (!answer || answer->code == 0) {
    const long verdict = SSL_get_verify_result(session);
    return absl::UnavailableError(
        absl::StrCat("cannot reach the Kubernetes API server at ", server_.ToString(), ": ",
                     verdict != X509_V_OK ? absl::StrCat("its certificate is not trusted: ",
                                                         X509_verify_cert_error_string(verdict))
                     : answer             ? "the connection failed"
                                          : "it does not answer"));
  }
  return Interpret(*answer);
}

}  // namespace coord::kubernetes
