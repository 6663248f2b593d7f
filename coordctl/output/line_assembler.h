#pragma once

#include <functional>
#include <map>
#include <optional>
#include <string>
#include <utility>

#include "absl/strings/string_view.h"
#include "coord/v1/task.pb.h"

namespace coord::cli {

// Weaves many ranks' bytes into one text of whole lines, each after a prefix. The bytes of a line
// are never changed. A line is held back until it ends, so no other rank's can tear it, except
// that the longest goes out early whenever more than `max_held_bytes` are waiting.
class LineAssembler {
 public:
  struct Options {
    std::function<std::string(const v1::OutputChunk&)> prefix;
    // Progress bars, which redraw with "\r" and may never end their line, are shown as they move.
    bool terminal = false;
    size_t max_held_bytes = size_t{64} << 20;
  };

  explicit LineAssembler(Options options) : options_(std::move(options)) {}

  // These append what is ready to `text`.
  void Add(const v1::OutputChunk& chunk, std::string& text);
  void Flush(std::string& text);

 private:
  using Source = std::pair<uint32_t, v1::Channel>;
  struct Partial {
    std::string prefix;
    std::string bytes;
  };

  // Writes the start of a line, or more of the line that is open.
  void Write(const Source& source, absl::string_view prefix, absl::string_view bytes,
             std::string& text);
  void Release(const Source& source, std::string& text);
  void EndLine(const Source& source, std::string& text);

  Options options_;
  std::map<Source, Partial> held_;
  size_t held_bytes_ = 0;
  std::optional<Source> open_;  // Whose unfinished line the text ends in.
  bool open_is_progress_ = false;
};

}  // namespace coord::cli
