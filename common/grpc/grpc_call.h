#pragma once

#include <grpcpp/support/async_stream.h>
#include <grpcpp/support/byte_buffer.h>

#include <memory>
#include <string>
#include <vector>

#include "common/grpc/completions.h"
#include "common/rpc/call.h"

namespace coord::rpc {

inline constexpr int kKeepaliveMs = 15'000;

// Headers, so that a call can be refused before any of its request is read.
inline constexpr char kProtocolHeader[] = "coord-protocol";
inline constexpr char kTokenHeader[] = "coord-token-bin";

// What the two ends of a call have in common.
template <typename Context, typename Wire>
class GrpcCall : public Call {
 public:
  explicit GrpcCall(std::shared_ptr<Completions> completions)
      : completions_(std::move(completions)) {
    ++completions_->calls;
  }
  ~GrpcCall() override { --completions_->calls; }

  void Cancel() override { context_.TryCancel(); }

 protected:
  // An operation's tag. It keeps the call alive until `handler` has run.
  Tag* Then(std::function<void(bool ok)> handler) {
    return new Tag{
        [self = shared_from_this(), handler = std::move(handler)](bool ok) { handler(ok); }};
  }

  virtual void NoMoreMessages() { HalfClosed(); }

  void StartRead() override {
    if (!completions_->open()) return;
    wire_->Read(&incoming_, Then([this](bool ok) {
      if (!ok) return NoMoreMessages();
      std::vector<grpc::Slice> slices;
      (void)incoming_.Dump(&slices);
      std::string message;
      message.reserve(incoming_.Length());
      for (const grpc::Slice& slice : slices) {
        message.append(reinterpret_cast<const char*>(slice.begin()), slice.size());
      }
      incoming_.Clear();
      Received(message);
    }));
  }

  void StartWrite(std::string message) override {
    if (!completions_->open()) return;
    auto* bytes = new std::string(std::move(message));
    const grpc::Slice slice(
        bytes->data(), bytes->size(), [](void* owner) { delete static_cast<std::string*>(owner); },
        bytes);
    // A write fails only when the call is closing, which is reported by other means.
    wire_->Write(grpc::ByteBuffer(&slice, 1), write_options_, Then([this](bool ok) {
                   if (ok) Written();
                 }));
  }

  std::shared_ptr<Completions> completions_;
  Context context_;
  std::unique_ptr<Wire> wire_;
  grpc::ByteBuffer incoming_;
  grpc::WriteOptions write_options_;
};

}  // namespace coord::rpc
