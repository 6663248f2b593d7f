#include "common/grpc/lean_openssl.h"

#include <openssl/ssl.h>

#include <mutex>

namespace coord::rpc {
namespace {

// Decoding a certificate is the dearest step of a handshake in OpenSSL 3.0.
void OnNewConnection(void* connection, void*, CRYPTO_EX_DATA*, int, long, void*) {
  // The other side has the authority's certificate already.
  SSL_set_mode(static_cast<SSL*>(connection), SSL_MODE_NO_AUTO_CHAIN);
  // An idle connection would keep 33 KiB of buffers.
  SSL_set_mode(static_cast<SSL*>(connection), SSL_MODE_RELEASE_BUFFERS);
  // No session is ever resumed, and each ticket decodes the client's certificate again.
  SSL_set_num_tickets(static_cast<SSL*>(connection), 0);
}

}  // namespace

void MakeOpenSslLean() {
  static std::once_flag once;
  std::call_once(once, [] {
    // TLS gets its ciphers from the providers, and not from the old table of names.
    OPENSSL_init_ssl(OPENSSL_INIT_NO_ADD_ALL_CIPHERS | OPENSSL_INIT_NO_ATEXIT, nullptr);
    SSL_get_ex_new_index(0, nullptr, OnNewConnection, nullptr, nullptr);
  });
}

}  // namespace coord::rpc
