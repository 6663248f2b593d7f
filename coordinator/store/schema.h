#pragma once

#include "coordinator/store/database.h"

namespace coord {

// Brings a store of any earlier format, or an empty one, up to date in one transaction. A store of
// a later format is refused, and left as it is.
absl::Status Migrate(Database& database);

}  // namespace coord
