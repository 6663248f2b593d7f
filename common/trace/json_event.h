// What one of Chrome's trace events means.
#pragma once

#include <cstring>
#include <string>

#include "common/trace/markers.h"
#include "common/trace/recording.h"

namespace coord::trace {

struct JsonEvent {
  // Each is null if the event lacks it.
  absl::string_view ph, cat, name, pid, tid, ts, dur, args;
  // What a JsonCursor needs to read `args` again.
  const char* text_end = nullptr;
  bool loose = false;

  absl::string_view* Field(absl::string_view key) {
    const auto is = [key]<size_t kSize>(const char(&word)[kSize]) {
      return key.size() == kSize - 1 && std::memcmp(key.data(), word, kSize - 1) == 0;
    };
    if (is("ph")) return &ph;
    if (is("ts")) return &ts;
    if (is("cat")) return &cat;
    if (is("pid")) return &pid;
    if (is("tid")) return &tid;
    if (is("dur")) return &dur;
    if (is("name")) return &name;
    if (is("args")) return &args;
    return nullptr;
  }
};

// False, and nothing is recorded, if the event should have a sound time and has none.
bool RecordEvent(const JsonEvent& event, const Markers& markers, Recording& recording);

// Of a JSON string's text: unescaped, and no longer than a name may be.
std::string ShortName(absl::string_view text);

}  // namespace coord::trace
