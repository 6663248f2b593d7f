#include "common/trace/json_event.h"

#include <rapidjson/reader.h>

#include <optional>

#include "absl/strings/match.h"
#include "absl/strings/numbers.h"
#include "absl/strings/str_cat.h"
#include "common/trace/json_cursor.h"

namespace coord::trace {
namespace {

constexpr int kMicroseconds = 3;  // As a power of ten of nanoseconds.

// Text that is not valid JSON stands for itself.
std::string Unescaped(absl::string_view text) {
  struct : rapidjson::BaseReaderHandler<> {
    // NOLINTNEXTLINE(bugprone-derived-method-shadowing-base-method): RapidJSON has no virtuals.
    bool String(const char* bytes, rapidjson::SizeType size, bool /*copy*/) {
      value.assign(bytes, size);
      return true;
    }
    std::string value;
  } handler;
  const std::string quoted = absl::StrCat("\"", text, "\"");
  rapidjson::StringStream stream(quoted.c_str());
  return rapidjson::Reader().Parse(stream, handler).IsError() ? std::string(text) : handler.value;
}

// What a card ran, copies of markers among it, and what is too fine to matter.
bool IsIgnored(absl::string_view category) {
  return category == "cuda_runtime" || category == "kernel" || category == "python_function" ||
         absl::StartsWith(category, "gpu_");
}

// One member of the event's arguments; empty if there is none.
absl::string_view Argument(const JsonEvent& event, absl::string_view wanted) {
  absl::string_view found;
  if (!absl::StartsWith(event.args, "{")) return found;
  JsonCursor cursor(event.args.data(), event.text_end, event.loose);
  cursor.Object([&](absl::string_view key) {
    absl::string_view value;
    if (!cursor.Value(value)) return false;
    if (key == wanted) found = value;
    return key != wanted;
  });
  return found;
}

Meaning MeaningOf(const JsonEvent& event, const Markers& markers) {
  if (IsIgnored(event.cat)) return {};
  Meaning meaning = absl::StrContains(event.name, '\\') ? markers.Find(Unescaped(event.name))
                                                        : markers.Find(event.name);
  const bool is_pass = meaning.role == Role::kForward || meaning.role == Role::kBackward;
  if (is_pass || meaning.role == Role::kAutograd) {
    const absl::string_view number = Argument(event, is_pass ? "step" : "Sequence number");
    if (!absl::SimpleAtoi(number, &meaning.number)) meaning.number = kNoNumber;
  }
  return meaning;
}

bool RecordEdge(const JsonEvent& event, int64_t time, const Markers& markers,
                Recording& recording) {
  Recording::Thread& thread = recording.ThreadOf(event.pid, event.tid);
  if (event.ph == "B") {
    const Meaning meaning = MeaningOf(event, markers);
    thread.backends |= meaning.backends;
    thread.begun.push_back({time, time, meaning.number, meaning.role});
    recording.Charge(1);
    return true;
  }
  if (thread.begun.empty()) return false;
  const Span span = thread.begun.back();
  thread.begun.pop_back();
  recording.Charge(-1);
  return recording.Add({span.role, 0, span.number}, event.pid, event.tid, span.start,
                       time - span.start);
}

void RecordMetadata(const JsonEvent& event, Recording& recording) {
  if (event.name == "process_name") {
    recording.ProcessOf(event.pid).name = ShortName(Argument(event, "name"));
  } else if (event.name == "thread_name") {
    recording.ThreadOf(event.pid, event.tid).name = ShortName(Argument(event, "name"));
  } else if (event.name == "process_labels") {
    const absl::string_view label = Argument(event, "labels");
    Recording::Process& process = recording.ProcessOf(event.pid);
    process.on_device |= absl::StartsWith(label, "GPU") || absl::StartsWith(label, "NPU");
    process.on_host |= label == "CPU";
  }
}

}  // namespace

bool RecordEvent(const JsonEvent& event, const Markers& markers, Recording& recording) {
  const char phase = event.ph[0];
  if (phase == 'M') RecordMetadata(event, recording);
  if (phase != 'X' && phase != 'B' && phase != 'E') return true;
  const std::optional<int64_t> time = ParseScaled(event.ts, kMicroseconds);
  if (!time || *time < kEarliestTime || *time > kLatestTime) return false;
  if (phase != 'X') return RecordEdge(event, *time, markers, recording);
  // Only Ascend's profiler puts times in quotes.
  recording.ascend |= event.ts.data()[-1] == '"';
  const int64_t duration = ParseScaled(event.dur, kMicroseconds).value_or(-1);
  return recording.Add(MeaningOf(event, markers), event.pid, event.tid, *time, duration);
}

std::string ShortName(absl::string_view text) { return Unescaped(text.substr(0, kMaxNameBytes)); }

}  // namespace coord::trace
