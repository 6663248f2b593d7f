#pragma once

#include <algorithm>
#include <cstring>
#include <vector>

#include "common/trace/json_cursor.h"
#include "common/trace/readers.h"

namespace coord::trace {

// The part of the input that is in memory.
class JsonWindow {
 public:
  explicit JsonWindow(ReadBytes read) : read_(read), bytes_(kWindowBytes + kJsonPadding) {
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
  static constexpr size_t kWindowBytes = 256 << 10;  // Stays in a core's cache.
  static constexpr size_t kLookAhead = 4 << 10;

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

}  // namespace coord::trace
