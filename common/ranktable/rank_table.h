// HCCL's rank tables: which device of which server each rank drives, and its network address.
#pragma once

#include <optional>
#include <string>
#include <vector>

#include "common/ranktable/problems.h"

namespace coord::ranktable {

inline constexpr size_t kMaxTableBytes = size_t{32} << 20;
inline constexpr size_t kLongestServerId = 64;

enum class Form { kUnknown, kV10, kV12, kGroup };

// "1.0", "1.2", "group", or empty.
absl::string_view FormName(Form form);

// Has no value if the file lacks it or has it wrong; the position is then the nearest there is.
template <typename T>
struct Field {
  std::optional<T> value;
  Position position;
};

struct Device {
  Field<uint32_t> id;  // Physical.
  Field<uint32_t> rank;
  Field<std::string> ip;  // Empty: none. Commas separate several.
  Field<uint32_t> super_device_id;
  std::string pod_name;  // In the group form without ranks, what its process gives as RANK_ID.
};

struct Server {
  std::string name;  // What messages call it.
  Field<std::string> id;
  Field<std::string> host_ip;
  std::vector<Device> devices;
};

struct SuperPod {
  Field<std::string> id;
  std::vector<Field<std::string>> servers;
};

struct RankTable {
  Form form = Form::kUnknown;
  std::vector<Server> servers;
  std::vector<SuperPod> super_pods;
  // False if parts could not be read, so that the rest cannot be expected to add up.
  bool whole = true;

  size_t device_count() const;
};

// "n1 card 3".
std::string CardName(const Server& server, const Device& device);

// Reads as much as it can of any of the three forms, and reports what is missing or malformed.
// Whether the values make sense together is for CheckRules to say.
RankTable Read(absl::string_view text, Problems& problems);

}  // namespace coord::ranktable
