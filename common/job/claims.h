#pragma once

namespace coord {

// Why a card is unusable that another tethered agent on the host has claimed.
inline constexpr char kClaimedByAnother[] = "another launch holds it";

}  // namespace coord
