// Prometheus' text format. Metrics are read off the daemon's state at each scrape, so there is no
// registry, and a series ends with the thing that it describes.
#pragma once

#include <cstdint>
#include <initializer_list>
#include <string>
#include <utility>

#include "absl/strings/str_cat.h"

namespace coord {

class Metrics {
 public:
  using Labels = std::initializer_list<std::pair<const char*, std::string>>;

  // Begins a family. One whose name ends in _total is a counter, and any other a gauge.
  Metrics& Family(absl::string_view name, absl::string_view help);

  // Adds a series to the latest family.
  void Add(double value, Labels labels = {});

  const std::string& text() const { return text_; }

 private:
  std::string family_;
  std::string text_;
};

// What every daemon reports: its version, its use of the host, and the room on its disk.
void AddProcessMetrics(Metrics& metrics, int64_t started_ns, const std::string& state_directory);

}  // namespace coord
