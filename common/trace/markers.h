// What the names in a trace mean.
#pragma once

#include <array>
#include <cstdint>
#include <string>
#include <utility>
#include <vector>

#include "absl/container/flat_hash_map.h"
#include "common/status/status.h"
#include "common/trace/span.h"

namespace coord::v1 {
class MarkerTables;
}

namespace coord::trace {

inline constexpr char kRolloutType[] = "ActorRollout";
inline constexpr char kStepType[] = "Step";

// Bit i of a set of back ends stands for kBackendNames[i].
inline constexpr std::array<const char*, 3> kBackendNames = {"FSDP1", "FSDP2", "Megatron"};

struct Meaning {
  Role role = Role::kNone;
  uint8_t backends = 0;
  int32_t number = kNoNumber;  // As in Span.
};

class Markers {
 public:
  struct Stage {
    std::string name;
    std::string type;
    std::string framework;
    // A driver's names are everyday words, so one of them alone proves nothing.
    bool of_driver = false;
  };

  // `own` wins over the built-in tables.
  explicit Markers(const v1::MarkerTables& own);

  Meaning Find(absl::string_view name) const;
  const Stage& stage(int32_t number) const { return stages_[number]; }

 private:
  // Replaces what `pattern` meant, but for the back end that it shows.
  void Add(absl::string_view pattern, Meaning meaning);
  void AddStage(absl::string_view pattern, Stage stage, uint8_t backends = 0);

  std::vector<Stage> stages_;
  absl::flat_hash_map<std::string, Meaning> names_;
  // By their first byte. Of those that match, the last one counts.
  std::array<std::vector<std::pair<std::string, Meaning>>, 256> prefixes_;
};

// Adds the tables of a marker file, ours or MindStudio Insight's, to `tables`.
absl::Status ParseMarkerFile(absl::string_view json, v1::MarkerTables& tables);

}  // namespace coord::trace
