#include "common/probe/nccl_tests.h"

#include <algorithm>
#include <cmath>
#include <optional>
#include <vector>

#include "absl/strings/ascii.h"
#include "absl/strings/match.h"
#include "absl/strings/numbers.h"
#include "absl/strings/str_format.h"
#include "absl/strings/strip.h"
#include "common/hardware/lines.h"
#include "common/probe/sweep.h"
#include "common/probe/transcript.h"
#include "common/text/display.h"

namespace coord::probe {
namespace {

using Cells = absl::Span<const std::string>;

constexpr size_t kTimingCells = 4;

// Without what a launcher puts before a rank's line: "[0] ", "[1,0]<stdout>:" or "0: ".
absl::string_view Untagged(absl::string_view line) {
  const size_t end = line.find_first_of(absl::StartsWith(line, "[") ? "]" : ": ");
  if (end == absl::string_view::npos || line[end] == ' ') return line;
  line.remove_prefix(end + 1);
  return absl::StripLeadingAsciiWhitespace(absl::StripPrefix(line, "<stdout>:"));
}

// Where the word starts in which "host:pid:tid [device] NCCL INFO" does; 0 if no row precedes it.
size_t LogStart(absl::string_view line) {
  if (!absl::StrContains(line, " NCCL ")) return absl::string_view::npos;
  const size_t space = line.rfind(' ', line.find(':'));
  return space != absl::string_view::npos && absl::ascii_isdigit(line[0]) &&
                 absl::StrContains(line.substr(0, space), ' ')
             ? space
             : 0;
}

std::optional<v1::SweepTiming> ReadTiming(Cells cells, bool counts_wrong) {
  double numbers[3] = {};
  for (size_t i = 0; i < std::size(numbers); ++i) {
    if (!absl::SimpleAtod(cells[i], &numbers[i]) || !std::isfinite(numbers[i])) return std::nullopt;
  }
  v1::SweepTiming timing;
  timing.set_time_us(numbers[0]);
  timing.set_algbw(numbers[1]);
  timing.set_busbw(numbers[2]);
  // Large counts have an exponent. Old releases give the largest error, which only the footer
  // judges.
  if (double wrong = 0; absl::SimpleAtod(cells[3], &wrong)) {
    timing.set_wrong(counts_wrong && wrong > 0 ? static_cast<uint64_t>(std::min(wrong, 1e18)) : 0);
  }
  return timing;
}

class Reader {
 public:
  void Read(absl::string_view line) {
    if (absl::StrContains(line, "Test NCCL failure") ||
        absl::StrContains(line, "Test CUDA failure") || absl::StrContains(line, "Test timeout")) {
      recognised_ = true;
      if (failure_.empty()) failure_ = Abbreviated(line, 300);
    }
    line = Untagged(line);
    if (const size_t log = LogStart(line); log != absl::string_view::npos) {
      // A row's first columns are printed before its test runs, and the rest after any logging.
      if (log > 0) row_start_ = Words(line.substr(0, log));
      return;
    }
    absl::ConsumePrefix(&line, "#") ? ReadComment(absl::StripLeadingAsciiWhitespace(line))
                                    : ReadRow(Words(line));
  }

  bool recognised() const { return recognised_; }

  v1::ProbeResult Finish() && {
    SummarizeRows(result_);
    if (average_) result_.set_average_busbw(*average_);
    const bool wrong_rows = std::ranges::any_of(result_.rows(), [](const v1::SweepRow& row) {
      return row.out_of_place().wrong() > 0 || row.in_place().wrong() > 0;
    });
    if (wrong_rows || out_of_bounds_) {
      End(v1::PROBE_OUTCOME_WRONG_VALUES, "the test got wrong values");
    } else if (!failure_.empty()) {
      End(absl::StrContains(failure_, "Test timeout") ? v1::PROBE_OUTCOME_TIMED_OUT
                                                      : v1::PROBE_OUTCOME_LIBRARY_ERROR,
          failure_);
    } else if (unfinished_ || result_.rows().empty()) {
      End(v1::PROBE_OUTCOME_TIMED_OUT,
          absl::StrCat("the test's output ends after ", Count(result_.rows_size(), "row"),
                       ", without a verdict"));
    } else {
      End(v1::PROBE_OUTCOME_PASSED, "");
    }
    return std::move(result_);
  }

 private:
  void End(v1::ProbeOutcome outcome, const std::string& summary) {
    result_.set_outcome(outcome);
    result_.set_summary(summary);
  }

  void ReadComment(absl::string_view text) {
    const std::vector<std::string> words = Words(text);
    if (words.size() < 2) return;
    if (absl::ConsumePrefix(&text, "Collective test starting: ")) {
      collective_ = v1::COLLECTIVE_UNSPECIFIED;
      (void)v1::Collective_Parse(
          "COLLECTIVE_" + absl::AsciiStrToUpper(absl::StripSuffix(text, "_perf")), &collective_);
      recognised_ = unfinished_ = true;
    } else if (words[0] == "nThread") {
      recognised_ = unfinished_ = true;
    } else if (words[0] == "Rank") {
      if (uint32_t rank = 0; absl::SimpleAtoi(words[1], &rank))
        result_.set_world_size(std::max(result_.world_size(), rank + 1));
    } else if (words[0] == "size" && words[1] == "count") {
      recognised_ = unfinished_ = true;
      counts_wrong_ = absl::StrContains(text, "#wrong");
      has_timestamps_ = words.back() == "timestamp";
    } else if (absl::StartsWith(text, "Out of bounds values")) {
      if (words.back() == "OK") unfinished_ = false;
      if (words.back() == "FAILED") out_of_bounds_ = true;
    } else if (absl::ConsumePrefix(&text, "Avg bus bandwidth : ")) {
      double average = 0;
      const bool alone = ++footers_ == 1 && absl::SimpleAtod(Words(text)[0], &average);
      average_ = alone && std::isfinite(average) ? std::optional(average) : std::nullopt;
      if (words.back() == "FAILED") failure_ = "the bandwidth is below NCCL_TESTS_MIN_BW";
    }
  }

  // Which columns come between the type and the timings depends on the release and the collective.
  void ReadRow(std::vector<std::string> words) {
    words.insert(words.begin(), row_start_.begin(), row_start_.end());
    row_start_.clear();
    Cells cells = words;
    if (has_timestamps_) cells.remove_suffix(std::min<size_t>(cells.size(), 2));
    uint64_t bytes = 0;
    uint64_t count = 0;
    if (!recognised_ || cells.size() < 2 + 2 * kTimingCells ||
        !absl::SimpleAtoi(cells[0], &bytes) || !absl::SimpleAtoi(cells[1], &count)) {
      return;
    }
    const auto out_of_place = ReadTiming(cells.last(2 * kTimingCells), counts_wrong_);
    if (!out_of_place) return;
    v1::SweepRow& row = *result_.add_rows();
    row.set_collective(collective_);
    row.set_bytes(bytes);
    row.set_count(count);
    *row.mutable_out_of_place() = *out_of_place;
    if (const auto in_place = ReadTiming(cells.last(kTimingCells), counts_wrong_))
      *row.mutable_in_place() = *in_place;
  }

  v1::ProbeResult result_;
  std::vector<std::string> row_start_;
  v1::Collective collective_ = v1::COLLECTIVE_UNSPECIFIED;
  bool recognised_ = false;
  bool unfinished_ = false;
  bool counts_wrong_ = true;
  bool has_timestamps_ = false;
  bool out_of_bounds_ = false;
  int footers_ = 0;
  std::optional<double> average_;
  std::string failure_;
};

std::string Columns(const absl::AlphaNum& size, const absl::AlphaNum& count, absl::string_view type,
                    absl::string_view reduction, absl::string_view root) {
  return absl::StrFormat("%11s  %12s  %8s  %6s  %6s", size.Piece(), count.Piece(), type, reduction,
                         root);
}

std::string TimingColumns(absl::string_view time, absl::string_view algbw, absl::string_view busbw,
                          absl::string_view wrong) {
  return absl::StrFormat("  %8s  %6s  %6s  %6s", time, algbw, busbw, wrong);
}

std::string TimingColumns(const v1::SweepTiming& timing) {
  const int decimals = timing.time_us() < 100 ? 2 : timing.time_us() < 10000 ? 1 : 0;
  return TimingColumns(absl::StrFormat("%.*f", decimals, timing.time_us()),
                       absl::StrFormat("%.2f", timing.algbw()),
                       absl::StrFormat("%.2f", timing.busbw()),
                       timing.has_wrong() ? absl::StrCat(timing.wrong()) : "N/A");
}

}  // namespace

absl::StatusOr<v1::ProbeResult> ReadNcclTests(absl::string_view text) {
  ASSIGN_OR_RETURN(const std::vector<Line> lines, CleanLines(text));
  Reader reader;
  for (const Line& line : lines) reader.Read(line.text);
  if (!reader.recognised()) return ForeignText(lines, "the output of nccl-tests");
  return std::move(reader).Finish();
}

std::string FormatHeading(v1::Collective collective) {
  const std::string names = TimingColumns("time", "algbw", "busbw", "#wrong");
  const std::string units = TimingColumns("(us)", "(GB/s)", "(GB/s)", "");
  return absl::StrCat("#\n# Collective test starting: ", NameOf(collective), "\n",
                      absl::StrFormat("#%75s%32s\n#", "out-of-place", "in-place"),
                      Columns("size", "count", "type", "redop", "root"), names, names, "\n#",
                      Columns("(B)", "(elements)", "", "", ""), units,
                      absl::StripTrailingAsciiWhitespace(units), "\n");
}

std::string FormatRow(const v1::SweepRow& row) {
  const bool sums = row.collective() == v1::COLLECTIVE_ALL_REDUCE ||
                    row.collective() == v1::COLLECTIVE_REDUCE_SCATTER;
  return absl::StrCat(" ",
                      Columns(row.bytes(), row.count(), "float", sums ? "sum" : "none",
                              row.collective() == v1::COLLECTIVE_BROADCAST ? "0" : "-1"),
                      TimingColumns(row.out_of_place()),
                      row.has_in_place() ? TimingColumns(row.in_place())
                                         : TimingColumns("N/A", "N/A", "N/A", "N/A"),
                      "\n");
}

std::string FormatFooter(const v1::ProbeResult& result) {
  uint64_t wrong = 0;
  for (const v1::SweepRow& row : result.rows())
    wrong += row.out_of_place().wrong() + row.in_place().wrong();
  return absl::StrCat("# Out of bounds values : ", wrong, wrong == 0 ? " OK" : " FAILED",
                      "\n# Avg bus bandwidth    : ", result.average_busbw(), "\n");
}

}  // namespace coord::probe
