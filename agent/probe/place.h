#pragma once

#include <cstdint>
#include <string>

namespace coord::probe {

// Where a rank stands in its job, as the launcher's variables tell it.
struct Place {
  uint32_t rank = 0;
  uint32_t ranks = 1;
  uint32_t local_rank = 0;  // Also its card, among those that are visible.
  uint32_t local_ranks = 1;
  std::string master_address;
  uint32_t master_port = 0;
  std::string run_id;

  uint32_t next() const { return (rank + 1) % ranks; }
  uint32_t previous() const { return (rank + ranks - 1) % ranks; }
};

}  // namespace coord::probe
