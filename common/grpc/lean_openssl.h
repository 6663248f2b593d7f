#pragma once

namespace coord::rpc {

// Spares OpenSSL work that coord has no use for, and that gRPC has no setting to turn off. Call it
// before anything else uses OpenSSL.
void MakeOpenSslLean();

}  // namespace coord::rpc
