#pragma once

namespace coord::rpc {

// Spares OpenSSL work that coord has no use for, and that gRPC has no setting to turn off. Call it
// once, before the first connection.
void MakeOpenSslLean();

}  // namespace coord::rpc
