#include "agent/executor/error_tail.h"

#include <algorithm>
#include <span>
#include <vector>

#include "absl/strings/ascii.h"
#include "absl/strings/match.h"
#include "absl/strings/str_cat.h"
#include "absl/strings/str_replace.h"
#include "absl/strings/str_split.h"
#include "common/job/conventions.h"
#include "common/text/display.h"

namespace coord::executor {
namespace {

constexpr size_t kKeptBytes = 32 << 10;
constexpr size_t kPlainLines = 10;
constexpr size_t kTracebackLines = 40;
constexpr size_t kLongestLine = 500;
// An error that a rank outlived for this long is not why it ended.
constexpr int64_t kRecentNs = 20'000'000'000;

constexpr absl::string_view kDyingWords[] = {"fatal", "assertion", "panicked at",
                                             "terminate called"};
// What sockets, Gloo, NCCL, PyTorch's store and MPI libraries say when the other side has gone.
// A connection that could not be made in the first place is the rank's own problem.
constexpr absl::string_view kPeerLossWords[] = {
    "closed by peer",    "closed by remote",     "reset by peer",
    "broken pipe",       "connection closed",    "connection lost",
    "was likely closed", "peer closed",          "remote process exited",
    "ncclremoteerror",   "connectionreseterror", "socket closed",
    "lost peer",         "peer disconnected",    "peer went away",
    "lost connection"};

struct Line {
  int64_t time_ns;
  std::string text;
};

bool Mentions(const Line& line, std::span<const absl::string_view> words) {
  const std::string lower = absl::AsciiStrToLower(line.text);
  return std::ranges::any_of(words, [&](auto word) { return absl::StrContains(lower, word); });
}

// What a terminal would show of the line: a progress bar's last state only.
std::string Shown(absl::string_view line) {
  line = absl::StripTrailingAsciiWhitespace(line);
  line.remove_prefix(line.rfind('\r') + 1);
  return Printable(absl::StrReplaceAll(Abbreviated(line, kLongestLine), {{"\t", "    "}})) + "\n";
}

}  // namespace

void ErrorTail::Append(int64_t time_ns, absl::string_view bytes) {
  bytes.remove_prefix(bytes.size() - std::min(bytes.size(), kKeptBytes));
  pieces_.push_back({time_ns, std::string(bytes)});
  size_ += bytes.size();
  while (size_ - pieces_.front().bytes.size() >= kKeptBytes) {
    size_ -= pieces_.front().bytes.size();
    pieces_.pop_front();
  }
}

v1::LastWords ErrorTail::LastWords(int64_t now_ns) const {
  std::vector<Line> lines(1);
  for (const Piece& piece : pieces_) {
    bool continues = true;
    for (const absl::string_view part : absl::StrSplit(piece.bytes, '\n')) {
      if (!std::exchange(continues, false)) lines.emplace_back();
      if (part.empty()) continue;
      lines.back().time_ns = piece.time_ns;
      absl::StrAppend(&lines.back().text, part);
    }
  }
  // PyTorch follows an error with dozens of C++ frames, which would crowd it out.
  std::erase_if(lines, [](const Line& line) {
    return line.text.empty() || absl::StrContains(line.text, "frame #");
  });

  const auto recent = [now_ns](const Line& line) { return now_ns - line.time_ns <= kRecentNs; };
  size_t first = lines.size() - std::min(lines.size(), kPlainLines);
  v1::LastWords words;
  for (size_t i = lines.size(); i-- > 0 && recent(lines[i]);) {
    const std::string& text = lines[i].text;
    if (!absl::StrContains(text, kTraceback) && !absl::StrContains(text, kMpiGuardText)) continue;
    first = i;
    words.set_error_ns(lines[i].time_ns);
    break;
  }
  for (size_t i = first; i < lines.size(); ++i) {
    const Line& line = lines[i];
    const bool blames_peer = recent(line) && Mentions(line, kPeerLossWords);
    if (blames_peer) words.set_blames_peer(true);
    if (words.error_ns() == 0 && (blames_peer || (recent(line) && Mentions(line, kDyingWords)))) {
      words.set_error_ns(line.time_ns);
    }
    // Of a long traceback, the heading and the innermost frames.
    if (i == first || lines.size() - i < kTracebackLines) {
      words.mutable_text()->append(Shown(line.text));
    } else if (i == first + 1) {
      words.mutable_text()->append("  ...\n");
    }
  }
  return words;
}

bool ErrorTail::IsUnwinding(int64_t now_ns) const {
  const v1::LastWords words = LastWords(now_ns);
  return absl::StrContains(words.text(), kTraceback) && !words.blames_peer() &&
         now_ns - words.error_ns() < kUnwindSeconds * int64_t{1'000'000'000};
}

}  // namespace coord::executor
