// Finds the events in a trace of JSON, however it is damaged.
#include <optional>
#include <string>
#include <utility>

#include "absl/strings/match.h"
#include "absl/strings/numbers.h"
#include "common/text/display.h"
#include "common/trace/json_event.h"
#include "common/trace/json_window.h"
#include "common/trace/readers.h"
#include "common/trace/timeline.h"

namespace coord::trace {
namespace {

constexpr size_t kMaxDamageNotes = 5;

// A block that never reached the disk reads as zeros, which a string could swallow unnoticed.
bool HasHole(absl::string_view text) {
  static constexpr char kZeros[256] = {};
  return text.size() > sizeof kZeros && absl::StrContains(text, {kZeros, sizeof kZeros});
}

// Things of one kind that went wrong, and where the first was.
struct Tally {
  uint64_t count = 0;
  uint64_t first = 0;

  void Add(uint64_t offset) {
    if (count++ == 0) first = offset;
  }
};

class JsonReader {
 public:
  JsonReader(ReadBytes read, const Markers& markers, Recording& recording)
      : window_(read), markers_(markers), recording_(recording) {}

  absl::Status Read() {
    if (window_.Next() && absl::StartsWith(window_.rest(), kByteOrderMark)) {
      window_.Skip(kByteOrderMark.size());
    }
    if (!window_.Next()) return absl::DataLossError("it is empty");
    const char first = window_.rest()[0];
    if (first != '{' && first != '[') {
      return absl::DataLossError("it is neither JSON in UTF-8 nor an SQLite database");
    }
    const bool whole = first == '{' ? ReadDocument() : ReadLists();
    if (!has_events_) return NoTrace(whole);
    if (whole && window_.Next()) Say(window_.offset(), "skipped what follows the trace's end");
    Finish(/*base_may_be_lost=*/first == '{' && !whole);
    return absl::OkStatus();
  }

 private:
  enum class Resume { kAtEvent, kAfterEvents, kNowhere };

  static std::string Place(uint64_t offset) { return absl::StrCat("byte ", offset); }

  void Say(uint64_t offset, std::string message, bool data_lost = true) {
    recording_.notes.push_back({Place(offset), std::move(message), data_lost});
  }

  bool CutOff() {
    recording_.NoteCutOff(Place(window_.offset()), "the file is cut off; kept what comes before");
    return false;
  }

  absl::Status NoTrace(bool whole) {
    recording_.notes.clear();
    if (is_own_output_) return absl::NotFoundError("it is what --perfetto made of other traces");
    if (is_nsys_export_) {
      return absl::UnimplementedError("it is nsys's JSON; use nsys export --type sqlite");
    }
    if (whole) return absl::NotFoundError("it holds no trace events");
    return absl::DataLossError("it is cut off or damaged before any trace event");
  }

  // These three return whether they came to the proper end.

  bool ReadLists() {
    do {
      window_.Skip(1);
      if (!ReadEvents()) return false;
    } while (window_.Next() && window_.rest()[0] == '[');
    return true;
  }

  // Goes by tokens, since what lies around the events can be of any size and need not be valid.
  bool ReadDocument() {
    int64_t depth = 0;
    while (window_.Next()) {
      const char byte = window_.rest()[0];
      if (byte == '"') {
        if (!ReadKey(depth)) return false;
        continue;
      }
      window_.Skip(1);
      if (byte == '{' || byte == '[') ++depth;
      if (byte == '}' || byte == ']') {
        if (--depth < rank_depth_) rank_depth_ = 0;
        if (depth == 0) return true;
      }
    }
    return CutOff();
  }

  bool ReadEvents() {
    while (window_.Next()) {
      const char byte = window_.rest()[0];
      if (byte == ',' || byte == ']') {
        window_.Skip(1);
        if (byte == ']') return true;
      } else if (!ReadEvent()) {
        const Resume resume = SkipDamage();
        if (resume != Resume::kAtEvent) return resume == Resume::kAfterEvents;
      } else if (recording_.Full()) {
        recording_.NoteFull(Place(window_.offset()));
        return false;
      }
    }
    return CutOff();
  }

  // Passes a string, and takes its value if it is a key that matters. False: stop reading.
  bool ReadKey(int64_t depth) {
    JsonCursor cursor = window_.Cursor();
    absl::string_view key;
    if (!window_.Try(cursor, false, [&](JsonCursor& at) { return at.String(key); })) {
      window_.MoveTo(cursor.at());
      return true;
    }
    const char* close = cursor.at() - 1;
    if (!cursor.Eat(':')) {
      // After a stray quote, what seemed to close a string opens one.
      const bool in_step = absl::StrContains(",]}", cursor.Peek());
      window_.MoveTo(in_step ? cursor.at() : close);
      return true;
    }
    window_.MoveTo(cursor.at());
    if (key == "distributedInfo") rank_depth_ = depth + 1;
    if (key == "table" && depth == 1) is_nsys_export_ = true;
    if (key == "traceEvents") {
      if (!window_.Next() || window_.rest()[0] != '[') return true;
      window_.Skip(1);
      return ReadEvents();
    }
    if (key == "traceName") {
      is_own_output_ = PeekValue() == kOwnTraceName;
    } else if (key == "host_name") {
      recording_.host = ShortName(PeekValue());
    } else if (key == "rank" && depth == rank_depth_) {
      if (!absl::SimpleAtoi(PeekValue(), &recording_.rank)) recording_.rank = -1;
    } else if (key == "baseTimeNanoseconds") {
      base_time_ = ParseScaled(PeekValue(), 0);
    }
    return !is_own_output_;
  }

  // Empty unless it is a string or a number, and whole.
  absl::string_view PeekValue() {
    absl::string_view text;
    if (!window_.Next() || absl::StrContains("{[", window_.rest()[0])) return {};
    return window_.Cursor().Value(text) ? text : absl::string_view();
  }

  bool ParseEvent(JsonCursor& cursor, JsonEvent& event) {
    event = {};
    failed_in_args_ = false;
    const char* start = cursor.at();
    const bool parsed = cursor.Object([&](absl::string_view key) {
      absl::string_view value;
      absl::string_view* field = event.Field(key);
      // A key comes twice where a lost stretch has joined two events.
      if (field != nullptr && field->data() != nullptr) return false;
      if (!cursor.Value(value)) {
        failed_in_args_ = field == &event.args;
        return false;
      }
      if (field != nullptr) *field = value;
      return true;
    });
    return parsed && !HasHole({start, static_cast<size_t>(cursor.at() - start)});
  }

  // Takes the event that starts here, and moves past it. If it must `look_real`, an object that is
  // no event does not count.
  bool ReadEvent(bool look_real = false) {
    JsonCursor cursor = window_.Cursor();
    const auto parse = [this](JsonCursor& at) { return ParseEvent(at, event_); };
    loose_ = false;
    while (!window_.Try(cursor, loose_, parse) || (look_real && event_.ph.empty())) {
      wasted_ += cursor.at() - window_.rest().data();
      if (!loose_) ran_out_ = cursor.AtEnd();
      if (std::exchange(loose_, true)) return false;
    }
    if (loose_) mended_.Add(window_.offset());
    TakeEvent();
    window_.MoveTo(cursor.at());
    return true;
  }

  // After ReadEvent has failed: finds the next event, or the keys that follow the last.
  Resume SkipDamage() {
    const uint64_t start = window_.offset();
    const bool too_long = ran_out_ && !window_.ended();
    if (ran_out_ && !too_long) {
      CutOff();
      return Resume::kNowhere;
    }
    // Profilers write the arguments last, and the timeline can do without them.
    if (failed_in_args_ && event_.ph == "X" && !event_.name.empty() && !event_.pid.empty()) {
      TakeEvent();
    }
    uint64_t end = start;
    const Resume resume = FindNextEvent(end);
    if (resume == Resume::kNowhere) {
      recording_.NoteCutOff(Place(start), "skipped the rest of the file, which is damaged");
    } else if (damage_notes_++ >= kMaxDamageNotes) {
      more_damage_.Add(start);
    } else {
      const std::string why =
          too_long ? "an event is longer than " + FormatBytes(kMaxEventBytes)
                   : absl::StrCat("not JSON, or nested more than ", kMaxJsonDepth, " deep");
      Say(start, absl::StrCat("skipped up to byte ", end, ": ", why));
    }
    return resume;
  }

  Resume FindNextEvent(uint64_t& offset) {
    for (window_.Skip(1); window_.Next(); window_.Skip(1)) {
      offset = window_.offset();
      // Trying again at each brace could otherwise take quadratic time.
      if (wasted_ > 8 * (offset + kMaxEventBytes)) break;
      if (window_.rest()[0] == '{' && ReadEvent(/*look_real=*/true)) return Resume::kAtEvent;
      if (window_.rest()[0] != '"') continue;
      for (const char* key : {"baseTimeNanoseconds\"", "distributedInfo\"", "traceName\""}) {
        if (absl::StartsWith(window_.rest().substr(1), key)) return Resume::kAfterEvents;
      }
    }
    return Resume::kNowhere;
  }

  void TakeEvent() {
    if (event_.ph.size() != 1) return;
    has_events_ = true;
    event_.text_end = window_.rest().data() + window_.rest().size();
    event_.loose = loose_;
    if (!RecordEvent(event_, markers_, recording_)) timeless_.Add(window_.offset());
  }

  void Finish(bool base_may_be_lost) {
    if (more_damage_.count != 0) {
      Say(more_damage_.first, "skipped " + Count(more_damage_.count, "more damaged place"));
    }
    if (timeless_.count != 0) {
      Say(timeless_.first,
          absl::StrCat("skipped ", Count(timeless_.count, "event"), " without a sound time"));
    }
    if (mended_.count != 0) {
      Say(mended_.first, absl::StrCat("read ", Count(mended_.count, "event"), " of invalid JSON"),
          /*data_lost=*/false);
    }
    uint64_t unfinished = 0;
    for (const auto& [pid, process] : recording_.processes) {
      for (const auto& [tid, thread] : process.threads) unfinished += thread.begun.size();
    }
    recording_.NoteUnfinished("", unfinished);
    recording_.base_time = base_time_.value_or(0);
    recording_.base_time_lost = base_may_be_lost && !base_time_;
  }

  JsonWindow window_;
  const Markers& markers_;
  Recording& recording_;

  // Of the latest call of ReadEvent.
  JsonEvent event_;
  bool loose_ = false;
  bool ran_out_ = false;
  bool failed_in_args_ = false;

  std::optional<int64_t> base_time_;
  int64_t rank_depth_ = 0;  // That of the members of distributedInfo, while within it.
  bool has_events_ = false;
  bool is_nsys_export_ = false;
  bool is_own_output_ = false;
  uint64_t wasted_ = 0;  // Bytes parsed in vain.
  size_t damage_notes_ = 0;
  Tally more_damage_;
  Tally timeless_;
  Tally mended_;
};

}  // namespace

absl::Status ReadJsonTrace(ReadBytes read, const Markers& markers, Recording& recording) {
  return JsonReader(read, markers, recording).Read();
}

}  // namespace coord::trace
