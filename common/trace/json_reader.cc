#include <rapidjson/reader.h>

#include <algorithm>
#include <cstring>
#include <optional>
#include <string>
#include <utility>
#include <vector>

#include "absl/strings/match.h"
#include "absl/strings/numbers.h"
#include "common/text/display.h"
#include "common/trace/json_cursor.h"
#include "common/trace/readers.h"
#include "common/trace/timeline.h"

namespace coord::trace {
namespace {

constexpr size_t kWindowBytes = 256 << 10;  // Stays in a core's cache.
constexpr size_t kLookAhead = 4 << 10;
constexpr size_t kMaxDamageNotes = 5;
constexpr int kMicroseconds = 3;  // As a power of ten of nanoseconds.

// The part of the input that is in memory.
class Window {
 public:
  explicit Window(ReadBytes read) : read_(read), bytes_(kWindowBytes + kJsonPadding) {
    at_ = end_ = bytes_.data();
    ReadMore();
  }

  JsonCursor Cursor(bool loose = false) const { return {at_, end_, loose}; }
  absl::string_view rest() const { return {at_, static_cast<size_t>(end_ - at_)}; }
  uint64_t offset() const { return read_so_far_ - rest().size(); }
  bool ended() const { return ended_; }
  void MoveTo(const char* at) { at_ = at; }
  void Skip(size_t bytes) { at_ += bytes; }

  // Moves to the next byte that is not white space, if there is one.
  bool Next() {
    do {
      JsonCursor cursor = Cursor();
      cursor.Peek();
      at_ = cursor.at();
    } while (rest().size() < kLookAhead && ReadMore());
    return at_ != end_;
  }

  // Runs `parse` on a cursor, and again with more input for as long as it fails for want of that.
  template <typename Parse>
  bool Try(JsonCursor& cursor, bool loose, Parse parse) {
    do {
      cursor = Cursor(loose);
      if (parse(cursor)) return true;
    } while (cursor.AtEnd() && ReadMore());
    return false;
  }

 private:
  // If this is false, nothing has moved.
  bool ReadMore() {
    const size_t kept = rest().size();
    if (ended_ || kept >= kMaxEventBytes) return false;
    std::memmove(bytes_.data(), at_, kept);
    const size_t room = std::clamp(2 * kept, kWindowBytes, kMaxEventBytes);
    if (bytes_.size() < room + kJsonPadding) bytes_.resize(room + kJsonPadding);
    size_t size = kept;
    while (size < room && !ended_) {
      const size_t count = read_(bytes_.data() + size, room - size);
      ended_ = count == 0;
      size += count;
    }
    read_so_far_ += size - kept;
    std::memset(bytes_.data() + size, '"', kJsonPadding);
    at_ = bytes_.data();
    end_ = at_ + size;
    return true;
  }

  ReadBytes read_;
  std::vector<char> bytes_;
  const char* at_;
  const char* end_;
  uint64_t read_so_far_ = 0;
  bool ended_ = false;
};

// Each is null if the event lacks it.
struct Event {
  absl::string_view ph, cat, name, pid, tid, ts, dur, args;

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

std::string ShortName(absl::string_view text) { return Unescaped(text.substr(0, kMaxNameBytes)); }

// What a card ran, copies of markers among it, and what is too fine to matter.
bool IsIgnored(absl::string_view category) {
  return category == "cuda_runtime" || category == "kernel" || category == "python_function" ||
         absl::StartsWith(category, "gpu_");
}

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

  bool ParseEvent(JsonCursor& cursor, Event& event) {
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
    Take(event_);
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
      Take(event_);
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

  // One member of the event's arguments; empty if there is none.
  absl::string_view Argument(const Event& event, absl::string_view wanted) const {
    absl::string_view found;
    if (!absl::StartsWith(event.args, "{")) return found;
    const absl::string_view rest = window_.rest();
    JsonCursor cursor(event.args.data(), rest.data() + rest.size(), loose_);
    cursor.Object([&](absl::string_view key) {
      absl::string_view value;
      if (!cursor.Value(value)) return false;
      if (key == wanted) found = value;
      return key != wanted;
    });
    return found;
  }

  Meaning MeaningOf(const Event& event) const {
    if (IsIgnored(event.cat)) return {};
    Meaning meaning = absl::StrContains(event.name, '\\') ? markers_.Find(Unescaped(event.name))
                                                          : markers_.Find(event.name);
    const bool is_pass = meaning.role == Role::kForward || meaning.role == Role::kBackward;
    if (is_pass || meaning.role == Role::kAutograd) {
      const absl::string_view number = Argument(event, is_pass ? "step" : "Sequence number");
      if (!absl::SimpleAtoi(number, &meaning.number)) meaning.number = kNoNumber;
    }
    return meaning;
  }

  void Take(const Event& event) {
    if (event.ph.size() != 1) return;
    has_events_ = true;
    const char phase = event.ph[0];
    if (phase == 'M') TakeMetadata(event);
    if (phase != 'X' && phase != 'B' && phase != 'E') return;
    const std::optional<int64_t> time = ParseScaled(event.ts, kMicroseconds);
    bool sound = time && *time >= kEarliestTime && *time <= kLatestTime;
    if (sound && phase == 'X') {
      // Only Ascend's profiler puts times in quotes.
      recording_.ascend |= event.ts.data()[-1] == '"';
      const int64_t duration = ParseScaled(event.dur, kMicroseconds).value_or(-1);
      sound = recording_.Add(MeaningOf(event), event.pid, event.tid, *time, duration);
    } else if (sound) {
      sound = TakeEdge(event, *time);
    }
    if (!sound) timeless_.Add(window_.offset());
  }

  bool TakeEdge(const Event& event, int64_t time) {
    Recording::Thread& thread = recording_.ThreadOf(event.pid, event.tid);
    if (event.ph == "B") {
      const Meaning meaning = MeaningOf(event);
      thread.backends |= meaning.backends;
      thread.begun.push_back({time, time, meaning.number, meaning.role});
      recording_.Charge(1);
      return true;
    }
    if (thread.begun.empty()) return false;
    const Span span = thread.begun.back();
    thread.begun.pop_back();
    recording_.Charge(-1);
    return recording_.Add({span.role, 0, span.number}, event.pid, event.tid, span.start,
                          time - span.start);
  }

  void TakeMetadata(const Event& event) {
    if (event.name == "process_name") {
      recording_.ProcessOf(event.pid).name = ShortName(Argument(event, "name"));
    } else if (event.name == "thread_name") {
      recording_.ThreadOf(event.pid, event.tid).name = ShortName(Argument(event, "name"));
    } else if (event.name == "process_labels") {
      const absl::string_view label = Argument(event, "labels");
      Recording::Process& process = recording_.ProcessOf(event.pid);
      process.on_device |= absl::StartsWith(label, "GPU") || absl::StartsWith(label, "NPU");
      process.on_host |= label == "CPU";
    }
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

  Window window_;
  const Markers& markers_;
  Recording& recording_;

  // Of the latest call of ReadEvent.
  Event event_;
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
