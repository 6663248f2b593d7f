#include "coordctl/output/line_assembler.h"

#include <algorithm>

#include "absl/strings/match.h"
#include "absl/strings/str_cat.h"
#include "absl/strings/str_replace.h"

namespace coord::cli {

void LineAssembler::Add(const v1::OutputChunk& chunk, std::string& text) {
  if (chunk.pruned_bytes() > 0) {
    // What follows the gap does not continue what came before it.
    for (const auto channel : {v1::CHANNEL_STDOUT, v1::CHANNEL_STDERR})
      EndLine({chunk.rank(), channel}, text);
    return;
  }
  const Source source(chunk.rank(), chunk.channel());
  absl::string_view rest = chunk.data();
  if (rest.empty()) return EndLine(source, text);

  const std::string prefix = options_.prefix(chunk);
  if (absl::StrContains(rest, '\n')) Release(source, text);
  for (size_t end = 0; (end = rest.find('\n')) != rest.npos; rest.remove_prefix(end + 1)) {
    Write(source, prefix, rest.substr(0, end + 1), text);
  }
  if (rest.empty()) return;

  Partial& partial = held_.try_emplace(source, Partial{prefix}).first->second;
  partial.bytes.append(rest.data(), rest.size());
  held_bytes_ += rest.size();
  if (open_ == source || (options_.terminal && absl::StrContains(rest, '\r')))
    Release(source, text);
  while (held_bytes_ > options_.max_held_bytes) {
    const auto size = [](const auto& entry) { return entry.second.bytes.size(); };
    Release(Source(std::ranges::max_element(held_, {}, size)->first), text);
  }
}

void LineAssembler::Flush(std::string& text) {
  while (!held_.empty()) EndLine(Source(held_.begin()->first), text);
  if (open_) EndLine(Source(*open_), text);
}

void LineAssembler::Write(const Source& source, absl::string_view prefix, absl::string_view bytes,
                          std::string& text) {
  if (open_ != source) {
    // A progress bar will draw itself again, so it is wiped instead of left behind.
    if (open_) text += open_is_progress_ ? "\r\x1b[K" : "\n";
    text.append(prefix.data(), prefix.size());
    open_is_progress_ = false;
  }
  if (options_.terminal && absl::StrContains(bytes, '\r')) {
    text += absl::StrReplaceAll(bytes, {{"\r\n", "\r\n"}, {"\r", absl::StrCat("\r", prefix)}});
    open_is_progress_ = bytes.back() != '\r';
  } else {
    text.append(bytes.data(), bytes.size());
  }
  open_ = bytes.back() == '\n' ? std::nullopt : std::optional(source);
}

void LineAssembler::Release(const Source& source, std::string& text) {
  const auto partial = held_.extract(source);
  if (!partial) return;
  held_bytes_ -= partial.mapped().bytes.size();
  Write(source, partial.mapped().prefix, partial.mapped().bytes, text);
}

void LineAssembler::EndLine(const Source& source, std::string& text) {
  Release(source, text);
  // Without prefixes, the last line stays exactly as it was written.
  if (open_ == source && !options_.prefix({}).empty()) Write(source, "", "\n", text);
}

}  // namespace coord::cli
