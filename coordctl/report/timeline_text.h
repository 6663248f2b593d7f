#pragma once

#include <string>

#include "coord/v1/timeline.pb.h"

namespace coord {

// Where the time went, for a terminal. It leaves the notes out.
std::string TimelineText(const v1::Timeline& timeline);

// "host: file: place: message", without the parts that it lacks.
std::string NoteText(const v1::TraceNote& note);

// Chrome's trace events, which Perfetto opens: a process for each rank.
std::string PerfettoTrace(const v1::Timeline& timeline);

}  // namespace coord
