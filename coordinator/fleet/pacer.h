#pragma once

#include <cstdint>
#include <deque>
#include <functional>

#include "absl/container/flat_hash_map.h"
#include "absl/container/flat_hash_set.h"
#include "common/loop/event_loop.h"

namespace coord {

// Sends something to each of many receivers, without holding up the loop or filling memory: to a
// few in each turn, and only while little is still on its way. A message is made when it is due.
class Pacer {
 public:
  static constexpr int kSendsPerTurn = 64;
  static constexpr size_t kWindowBytes = size_t{16} << 20;

  // Returns how many bytes it has sent.
  using Send = std::function<size_t(uint64_t receiver)>;

  Pacer(EventLoop& loop, Send send);

  // Sends at once, if it may. A receiver that is already waiting keeps its place.
  void Add(uint64_t receiver);
  // What `receiver` was sent has left.
  void OnDrained(uint64_t receiver);

 private:
  void Serve();

  const Send send_;
  std::deque<uint64_t> queue_;
  absl::flat_hash_set<uint64_t> queued_;
  absl::flat_hash_map<uint64_t, size_t> on_its_way_;
  size_t bytes_on_their_way_ = 0;
  int sends_this_turn_ = 0;
  Timer next_turn_;
  Timer patience_;
};

}  // namespace coord
