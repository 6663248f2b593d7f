#pragma once

namespace coord {

// Starts the line that an executor adds to a rank's last words, if the kernel has been killing
// processes for lack of memory.
inline constexpr char kOutOfMemoryText[] = "out of memory: the kernel has killed ";

}  // namespace coord
