#include "common/probe/transcript.h"

#include <google/protobuf/io/tokenizer.h>
#include <google/protobuf/text_format.h>

#include <algorithm>
#include <tuple>
#include <utility>

#include "absl/strings/str_cat.h"
#include "absl/strings/str_split.h"
#include "absl/strings/strip.h"
#include "common/probe/sweep.h"
#include "common/text/display.h"

namespace coord::probe {
namespace {

constexpr absl::string_view kMarker = "coord-probe-event ";
constexpr size_t kLongestLine = 16384;
constexpr size_t kOutputKept = 8192;
constexpr size_t kMostRows = 1024;  // No sweep has as many.

class IgnoredErrors : public google::protobuf::io::ErrorCollector {
#if GOOGLE_PROTOBUF_VERSION >= 4022000
  void RecordError(int, int, absl::string_view) override {}
#else
  void AddError(int, int, const std::string&) override {}
#endif
};

bool ParseEvent(absl::string_view text, v1::ProbeEvent& event) {
  IgnoredErrors errors;
  google::protobuf::TextFormat::Parser parser;
  parser.RecordErrorsTo(&errors);
  parser.AllowUnknownField(true);
  parser.SetRecursionLimit(8);
  return parser.ParseFromString(std::string(text), &event);
}

void KeepLine(absl::string_view line, std::string& output) {
  if (line.empty()) return;
  absl::StrAppend(&output, Abbreviated(Printable(line), kOutputKept / 8), "\n");
  if (output.size() > kOutputKept)
    output.erase(0, output.find('\n', output.size() - kOutputKept) + 1);
}

void AddTiming(const v1::SweepTiming& timing, v1::SweepTiming& sum) {
  sum.set_time_us(sum.time_us() + timing.time_us());
  sum.set_wrong(sum.wrong() + timing.wrong());
}

const char* Words(v1::ProbeOutcome outcome) {
  switch (outcome) {
    case v1::PROBE_OUTCOME_PASSED:
      return "passed";
    case v1::PROBE_OUTCOME_LIBRARY_MISSING:
      return "lacks a library";
    case v1::PROBE_OUTCOME_SETUP_ERROR:
      return "is not set up for the test";
    case v1::PROBE_OUTCOME_WRONG_VALUES:
      return "got wrong values";
    case v1::PROBE_OUTCOME_DEVICE_ERROR:
      return "had an error on its card";
    case v1::PROBE_OUTCOME_SILENT:
      return "fell silent";
    case v1::PROBE_OUTCOME_TIMED_OUT:
      return "timed out";
    case v1::PROBE_OUTCOME_PEER_FAILED:
      return "lost a peer";
    case v1::PROBE_OUTCOME_STOPPED:
      return "was stopped";
    default:
      return "failed";
  }
}

const char* Words(v1::ProbePhase phase) {
  switch (phase) {
    case v1::PROBE_PHASE_LOADING:
      return " while loading libraries";
    case v1::PROBE_PHASE_OPENING:
      return " while opening its device";
    case v1::PROBE_PHASE_RENDEZVOUS:
      return " while meeting its peers";
    case v1::PROBE_PHASE_CONNECTING:
      return " while connecting";
    case v1::PROBE_PHASE_CLOSING:
      return " while closing";
    default:
      return "";
  }
}

}  // namespace

std::string FormatEvent(const v1::ProbeEvent& event) {
  google::protobuf::TextFormat::Printer printer;
  printer.SetSingleLineMode(true);
  std::string text;
  printer.PrintToString(event, &text);
  return absl::StrCat(kMarker, text, "\n");
}

std::string Describe(const v1::ProbeReport& report) {
  const bool phase_tells = report.outcome() > v1::PROBE_OUTCOME_WRONG_VALUES;
  return absl::StrCat("rank ", report.rank(), " ", Words(report.outcome()),
                      phase_tells ? Words(report.phase()) : "", report.detail().empty() ? "" : ": ",
                      report.detail());
}

std::string Describe(const v1::ProbeLibrary& library) {
  return Printable(absl::StrCat(library.name(), library.version().empty() ? "" : " ",
                                library.version(), " (", library.path(), ")"));
}

void SummarizeRows(v1::ProbeResult& result) {
  double sum = 0;
  int count = 0;
  for (const v1::SweepRow& row : result.rows()) {
    if (row.collective() == result.rows(0).collective())
      result.set_busbw(row.out_of_place().busbw());
    sum += row.out_of_place().busbw() + row.in_place().busbw();
    count += row.has_in_place() ? 2 : 1;
  }
  if (count > 0) result.set_average_busbw(sum / count);
}

void Transcript::Add(const v1::OutputChunk& chunk) {
  if (chunk.rank() >= ranks_.size()) return;
  Rank& rank = ranks_[chunk.rank()];
  const bool is_stdout = chunk.channel() == v1::CHANNEL_STDOUT;
  std::string& line = rank.unended[is_stdout ? 0 : 1];
  bool first = true;
  for (const absl::string_view part : absl::StrSplit(chunk.data(), '\n')) {
    if (!std::exchange(first, false)) AddLine(std::exchange(line, ""), is_stdout, rank);
    absl::StrAppend(&line, part);
    // An event is at the end of its line.
    if (line.size() > 2 * kLongestLine) line.erase(0, line.size() - kLongestLine);
  }
}

void Transcript::AddLine(absl::string_view line, bool may_be_event, Rank& rank) {
  // A library may have left its own line unended.
  const size_t start = may_be_event ? line.find(kMarker) : absl::string_view::npos;
  v1::ProbeEvent event;
  if (start == absl::string_view::npos || !ParseEvent(line.substr(start + kMarker.size()), event)) {
    KeepLine(absl::StripSuffix(line, "\r"), rank.output);
    return;
  }
  KeepLine(line.substr(0, start), rank.output);
  if (!event.libraries().empty()) *rank.report.mutable_libraries() = event.libraries();
  if (event.has_row()) AddRow(event.row(), rank);
  if (event.has_report()) {
    rank.report.set_outcome(event.report().outcome());
    rank.report.set_phase(event.report().phase());
    rank.report.set_detail(Printable(event.report().detail()));
  }
}

void Transcript::AddRow(const v1::SweepRow& row, Rank& rank) {
  if (rank.rows == kMostRows) return;
  if (rank.rows == rows_.size()) {
    rows_.push_back({.sum = row});
  } else {
    v1::SweepRow& sum = rows_[rank.rows].sum;
    AddTiming(row.out_of_place(), *sum.mutable_out_of_place());
    if (row.has_in_place()) AddTiming(row.in_place(), *sum.mutable_in_place());
  }
  ++rows_[rank.rows++].ranks;
}

std::vector<v1::SweepRow> Transcript::RowsFrom(size_t first) const {
  std::vector<v1::SweepRow> rows;
  for (size_t i = first; i < rows_.size() && rows_[i].ranks == ranks_.size(); ++i) {
    v1::SweepRow& row = rows.emplace_back(rows_[i].sum);
    const auto average = [&](v1::SweepTiming& sum) {
      const uint64_t wrong = sum.wrong();
      sum = TimingOf(row.collective(), row.bytes(), ranks_.size(),
                     sum.time_us() / static_cast<double>(ranks_.size()));
      sum.set_wrong(wrong);
    };
    average(*row.mutable_out_of_place());
    if (row.has_in_place()) average(*row.mutable_in_place());
  }
  return rows;
}

void Transcript::AddEnd(const v1::RankStatus& status) {
  if (status.rank() >= ranks_.size() || status.state() != v1::RANK_STATE_EXITED) return;
  std::string& end = ranks_[status.rank()].end;
  if (!status.start_error().empty()) {
    end = Printable(status.start_error());
  } else if (status.stopped_ns() != 0) {
    end = "it had to be stopped";
  } else {
    end = status.signal() != 0 ? absl::StrCat("it died of signal ", status.signal())
                               : absl::StrCat("it exited with status ", status.exit_code());
  }
}

v1::ProbeReport Transcript::ReportOf(uint32_t index) const {
  const Rank& rank = ranks_[index];
  v1::ProbeReport report = rank.report;
  report.set_rank(index);
  report.set_output(rank.output);
  for (const std::string& line : rank.unended) KeepLine(line, *report.mutable_output());
  if (report.outcome() == v1::PROBE_OUTCOME_UNSPECIFIED) {
    report.set_outcome(v1::PROBE_OUTCOME_SILENT);
    report.set_detail(rank.end);
  }
  return report;
}

v1::ProbeResult Transcript::Result() const {
  v1::ProbeResult result;
  result.set_world_size(ranks_.size());
  for (v1::SweepRow& row : RowsFrom(0)) *result.add_rows() = std::move(row);
  SummarizeRows(result);
  for (uint32_t rank = 0; rank < ranks_.size(); ++rank) *result.add_ranks() = ReportOf(rank);
  // Of ranks that ended alike, the one that got least far held up the others.
  const auto cause = std::ranges::min_element(result.ranks(), {}, [](const v1::ProbeReport& rank) {
    return std::tuple(rank.outcome() == v1::PROBE_OUTCOME_PASSED, rank.outcome(), rank.phase());
  });
  if (cause == result.ranks().end()) return result;
  result.set_outcome(cause->outcome());
  if (result.outcome() == v1::PROBE_OUTCOME_PASSED) {
    for (v1::ProbeReport& report : *result.mutable_ranks()) report.clear_output();
  } else {
    result.set_summary(Describe(*cause));
  }
  return result;
}

}  // namespace coord::probe
