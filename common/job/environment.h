#pragma once

#include <initializer_list>
#include <vector>

#include "absl/strings/str_cat.h"
#include "coord/v1/task.pb.h"

namespace coord {

using Variables = google::protobuf::RepeatedPtrField<v1::Variable>;

v1::Variable& AddVariable(Variables& variables, v1::Origin origin, absl::string_view name,
                          const absl::AlphaNum& value);

// The variables that a process gets, by name: for each, the one with the highest origin, and
// among equals the last. The result points into `layers`.
std::vector<const v1::Variable*> ResolveEnvironment(std::initializer_list<const Variables*> layers);

}  // namespace coord
