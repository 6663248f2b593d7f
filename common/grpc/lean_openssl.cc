#include "common/grpc/lean_openssl.h"

#include <openssl/ssl.h>

extern "C" SSL* __real_SSL_new(SSL_CTX* context);

// The linker sends SSL_new here, from what is linked statically.
extern "C" SSL* __wrap_SSL_new(SSL_CTX* context) {
  SSL* const connection = __real_SSL_new(context);
  if (connection == nullptr) return nullptr;
  // The other side has the authority's certificate already, and decoding one is the dearest step
  // of a handshake in OpenSSL 3.0.
  SSL_set_mode(connection, SSL_MODE_NO_AUTO_CHAIN);
  // An idle connection would keep 33 KiB of buffers.
  SSL_set_mode(connection, SSL_MODE_RELEASE_BUFFERS);
  // No session is ever resumed, and each ticket decodes the client's certificate again.
  SSL_set_num_tickets(connection, 0);
  return connection;
}

namespace coord::rpc {

void MakeOpenSslLean() {
  // TLS gets its ciphers from the providers, and not from the old table of names.
  OPENSSL_init_ssl(OPENSSL_INIT_NO_ADD_ALL_CIPHERS | OPENSSL_INIT_NO_ATEXIT, nullptr);
}

}  // namespace coord::rpc
