#pragma once

#include <grpc/grpc_security.h>
#include <grpcpp/security/server_credentials.h>

#include <memory>
#include <mutex>
#include <string>
#include <type_traits>
#include <utility>

#include "common/tls/certificates.h"

namespace coord::rpc {

// A server's side of TLS, with a certificate that can be replaced. It must outlive the server.
//
// This takes gRPC's C API, which asks at each handshake. The C++ one can only poll files.
class ServerTls {
 public:
  ServerTls(std::string authority, KeyPair own)
      : authority_(std::move(authority)), own_(std::move(own)) {}

  std::shared_ptr<grpc::ServerCredentials> Credentials() {
    using Base = grpc::ServerCredentials;
    using Adapter =
        std::conditional_t<std::is_abstract_v<Base>, OldAdapter<Base>, NewAdapter<Base>>;
    // A host that is joining has no certificate yet. The router keeps it to that one method.
    return std::make_shared<Adapter>(grpc_ssl_server_credentials_create_with_options(
        grpc_ssl_server_credentials_create_options_using_config_fetcher(
            GRPC_SSL_REQUEST_CLIENT_CERTIFICATE_AND_VERIFY, Fetch, this)));
  }

  void Present(std::string certificate) {
    const std::scoped_lock lock(mutex_);
    own_.certificate = std::move(certificate);
    is_new_ = true;
  }

 private:
  // Where the base class is an interface, as in gRPC 1.51.
  template <typename Base>
  class OldAdapter : public Base {
   public:
    explicit OldAdapter(grpc_server_credentials* credentials)
        : credentials_(credentials, grpc_server_credentials_release) {}
    void SetAuthMetadataProcessor(const std::shared_ptr<grpc::AuthMetadataProcessor>&) override {}

   private:
    int AddPortToServer(const std::string& address, grpc_server* server) override {
      return grpc_server_add_http2_port(server, address.c_str(), credentials_.get());
    }

    std::unique_ptr<grpc_server_credentials, void (*)(grpc_server_credentials*)> credentials_;
  };

  template <typename Base>
  struct NewAdapter : Base {
    explicit NewAdapter(grpc_server_credentials* credentials) : Base(credentials) {}
  };

  // On one of gRPC's threads.
  static grpc_ssl_certificate_config_reload_status Fetch(
      void* self, grpc_ssl_server_certificate_config** config) {
    auto& tls = *static_cast<ServerTls*>(self);
    const std::scoped_lock lock(tls.mutex_);
    if (!std::exchange(tls.is_new_, false)) return GRPC_SSL_CERTIFICATE_CONFIG_RELOAD_UNCHANGED;
    const grpc_ssl_pem_key_cert_pair pair{tls.own_.private_key.c_str(),
                                          tls.own_.certificate.c_str()};
    *config = grpc_ssl_server_certificate_config_create(tls.authority_.c_str(), &pair, 1);
    return GRPC_SSL_CERTIFICATE_CONFIG_RELOAD_NEW;
  }

  const std::string authority_;
  std::mutex mutex_;
  KeyPair own_;
  bool is_new_ = true;
};

}  // namespace coord::rpc
