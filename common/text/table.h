#pragma once

#include <string>
#include <vector>

namespace coord {

// Lays rows out in left-aligned columns, one line each. Cells are made printable.
std::string FormatTable(std::vector<std::vector<std::string>> rows);

}  // namespace coord
