#pragma once

#include <vector>

#include "coordinator/placement/offer.h"

namespace coord {

// A node's part in a job.
struct Seat {
  const Offer* offer;
  uint32_t ranks;
  CardList cards;
};

// Chooses among `offers`, and returns the seats in rank order. Adds to `plan` why others were left
// out. `earlier` and errors are as for Place.
absl::StatusOr<std::vector<Seat>> SeatJob(const v1::JobSpec& spec, const std::vector<Offer>& offers,
                                          const v1::Plan& earlier, v1::Plan& plan);

}  // namespace coord
