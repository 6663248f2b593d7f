#pragma once

#include <memory>
#include <optional>
#include <string>

#include "coordinator/fleet/output_relay.h"
#include "coordinator/fleet/room.h"
#include "coordinator/run/run.h"

namespace coord {

// A job that the coordinator runs for its own ends, such as a collective test. It is placed and run
// like any other, but is in no list and is not stored, so agents kill it after a restart of coordd.
// Destroying it kills it too.
class Errand {
 public:
  struct Order {
    // Whom it runs as. Empty: as each agent runs, with that agent's variables, and then nothing in
    // `request` may be a user's.
    std::string user;
    v1::LaunchRequest request;                    // Give it a timeout.
    uint64_t job = 0;                             // That it is for, if any.
    const Room::Reservation* own = nullptr;       // Whose cards it may use. Must outlive it.
    absl::Duration patience = absl::Seconds(10);  // For nodes, cards and ports to be free.
  };

  struct Listener {
    Intake* intake = nullptr;  // Optional. It paces the output, and must outlive the errand.
    std::function<void(v1::OutputBatch)> output;  // Optional. It must not destroy the errand.
    // Once, on a later turn of the loop and after all output, with the ended job and its tasks.
    // Output that could not be read is among its notes. An error: it could not be placed.
    // This may destroy the errand.
    std::function<void(absl::StatusOr<v1::Job>)> done;
  };

  Errand(const Services& services, Order order, Listener listener);
  ~Errand();

 private:
  void TryToStart();
  void TryOnceMore();
  absl::Status Start();
  void OnChanged();
  void OnOutputOverdue();
  void Finish(absl::StatusOr<v1::Job> result);

  const Services& services_;
  const Order order_;
  const std::shared_ptr<const v1::LaunchRequest> request_;
  const Listener listener_;
  absl::Status obstacle_;
  absl::Duration output_wait_;  // Once the run has ended.
  std::vector<std::string> missing_;
  std::optional<Room::Waiter> waiter_;
  std::optional<Room::Reservation> reservation_;
  std::optional<OutputRelay> relay_;
  std::optional<Run> run_;
  Timer give_up_timer_;
};

}  // namespace coord
