// What passes between the library and coord-discover: over a stream socket, a request and then its
// reply, each a tag, a length and bytes. A reply's tag is a status code, and its bytes are a
// Topology or the error's message.
#pragma once

#include <cstdint>
#include <functional>
#include <string>

#include "common/status/status.h"

namespace coord::discovery {

inline constexpr int kWorkerSocket = 3;

// The label by which a reply to kList names the library or tool that answered.
inline constexpr char kSourceLabel[] = "source";
inline constexpr char kNpuSmi[] = "npu-smi";

enum class Request : uint8_t {
  kHost,      // This host, from hwloc.
  kHwlocXml,  // The host in the XML that is sent.
  // The rest go to one vendor's driver. Each is sent a Topology, and returns it filled in.
  kList,      // The ids of all cards, touching them as little as possible.
  kSurvey,    // Lets a tool read all cards in one run, for the requests that follow.
  kDescribe,  // Everything about one card.
  kSample,    // What changes on one card.
  kLink,      // The links among the cards sent.
  kExamine,   // One card's health: what holds now, and NVML's Xids since the last such request.
};

struct Frame {
  uint8_t tag = 0;
  std::string bytes;
};

absl::Status WriteFrame(int socket, const Frame& frame);

// Calls `await_input` instead of blocking. Aborted: the other end is gone.
absl::StatusOr<Frame> ReadFrame(int socket, const std::function<absl::Status()>& await_input);

}  // namespace coord::discovery
