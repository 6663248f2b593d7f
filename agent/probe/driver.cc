#include "agent/probe/driver.h"

#include <algorithm>
#include <chrono>
#include <cstring>
#include <optional>
#include <vector>

#include "absl/strings/str_format.h"
#include "agent/probe/pattern.h"
#include "common/probe/sweep.h"
#include "common/text/display.h"

namespace coord::probe {
namespace {

// Values pass through the host in pieces, so that it needs little memory at any size.
constexpr uint64_t kPiece = uint64_t{1} << 18;
// Timed calls are waited for in batches, which may be this much slower than the first call was.
constexpr uint32_t kBatch = 100;
constexpr uint32_t kMostSlowdown = 4;

// Where a share of a call's output comes from.
struct Source {
  std::optional<uint32_t> rank;  // None: it is the sum of all.
  uint64_t first = 0;            // Its index in the input.
};

Source SourceOf(const Call& call, uint32_t share, const Place& place) {
  switch (call.collective) {
    case v1::COLLECTIVE_ALL_GATHER:
      return {share};
    case v1::COLLECTIVE_REDUCE_SCATTER:
      return {std::nullopt, place.rank * call.count};
    case v1::COLLECTIVE_BROADCAST:
      return {0};
    case v1::COLLECTIVE_ALLTOALL:
      return {share, place.rank * call.count};
    case v1::COLLECTIVE_SENDRECV:
      return {place.previous()};
    default:
      return {};
  }
}

class Driver {
 public:
  Driver(const v1::Sweep& sweep, const Place& place, Backend& backend, Watchdog& watchdog)
      : sweep_(sweep), place_(place), backend_(backend), watchdog_(watchdog) {
    for (const char c : place.run_id) seed_ = seed_ * 31 + static_cast<unsigned char>(c);
  }

  absl::Status Run() {
    const absl::Duration alone = StepDeadline(sweep_, 0);
    const absl::Duration together = MeetingDeadline(sweep_, place_.ranks);
    // The ranks join first, so that one which then fails is missed at once.
    Rendezvous rendezvous(place_, watchdog_);
    watchdog_.Enter(v1::PROBE_PHASE_RENDEZVOUS, together);
    RETURN_IF_ERROR(rendezvous.Join());
    watchdog_.Enter(v1::PROBE_PHASE_OPENING, alone);
    RETURN_IF_ERROR(backend_.Open());
    watchdog_.Enter(v1::PROBE_PHASE_RENDEZVOUS, together);
    RETURN_IF_ERROR(rendezvous.Meet());
    watchdog_.Enter(v1::PROBE_PHASE_CONNECTING, together);
    RETURN_IF_ERROR(backend_.Connect(rendezvous));
    RETURN_IF_ERROR(Allocate());

    for (const int collective : sweep_.collectives()) {
      for (const uint64_t size : Sizes(sweep_))
        RETURN_IF_ERROR(RunRow(static_cast<v1::Collective>(collective), size));
    }

    // No rank hangs up on one that is still checking.
    watchdog_.Enter(v1::PROBE_PHASE_CLOSING, together + StepDeadline(sweep_, sweep_.max_bytes()));
    RETURN_IF_ERROR(rendezvous.Meet());
    return backend_.Close();
  }

 private:
  absl::Status Allocate() {
    uint64_t count = 0;
    for (const int collective : sweep_.collectives()) {
      const Shape shape =
          ShapeOf(static_cast<v1::Collective>(collective), Sizes(sweep_).back(), place_.ranks);
      count = std::max({count, shape.input, shape.output});
    }
    ASSIGN_OR_RETURN(input_, backend_.Allocate(count));
    ASSIGN_OR_RETURN(output_, backend_.Allocate(count));
    ASSIGN_OR_RETURN(zero_, backend_.Allocate(1));
    wanted_.resize(std::min(count, kPiece));
    found_.resize(wanted_.size());
    return backend_.Write({0.0F}, zero_);
  }

  absl::Status RunRow(v1::Collective collective, uint64_t size) {
    const Shape shape = ShapeOf(collective, size, place_.ranks);
    v1::ProbeEvent event;
    v1::SweepRow& row = *event.mutable_row();
    row.set_collective(collective);
    row.set_bytes(shape.bytes());
    row.set_count(shape.count);
    ASSIGN_OR_RETURN(*row.mutable_out_of_place(), Measure(collective, shape, /*in_place=*/false));
    if (WorksInPlace(collective) && !sweep_.skip_in_place()) {
      ASSIGN_OR_RETURN(*row.mutable_in_place(), Measure(collective, shape, /*in_place=*/true));
    }
    watchdog_.Emit(event);
    return absl::OkStatus();
  }

  absl::StatusOr<v1::SweepTiming> Measure(v1::Collective collective, const Shape& shape,
                                          bool in_place) {
    Call call{collective, input_, output_, shape.count};
    if (in_place) {
      const uint64_t own_share = place_.rank * shape.count;
      call.input = output_ + (shape.input < shape.output ? own_share : 0);
      call.output = output_ + (shape.output < shape.input ? own_share : 0);
    }
    const std::string doing = absl::StrCat(NameOf(collective), " of ", FormatBytes(shape.bytes()),
                                           in_place ? " in place" : "");
    // The first call also warms up: libraries connect lazily.
    const absl::Duration one_call = StepDeadline(sweep_, shape.bytes());
    watchdog_.Enter(v1::PROBE_PHASE_RUNNING, one_call, doing);
    RETURN_IF_ERROR(WriteInput(call, shape));
    ASSIGN_OR_RETURN(const absl::Duration first, Repeat(call, 1));
    ASSIGN_OR_RETURN(uint64_t wrong, CountWrong(call, shape));

    // In place, each call feeds on the last one's result, and the sums soon overflow.
    const bool checks_again = !in_place;
    watchdog_.Enter(v1::PROBE_PHASE_RUNNING, one_call, doing);
    if (checks_again) RETURN_IF_ERROR(WriteInput(call, shape));
    // So that the ranks start together.
    RETURN_IF_ERROR(Repeat({v1::COLLECTIVE_ALL_REDUCE, zero_, zero_, 1}, 1).status());
    absl::Duration took;
    for (uint32_t done = 0; done < sweep_.iterations(); done += kBatch) {
      const uint32_t calls = std::min(kBatch, sweep_.iterations() - done);
      watchdog_.Enter(v1::PROBE_PHASE_RUNNING, one_call + kMostSlowdown * calls * first, doing);
      ASSIGN_OR_RETURN(const absl::Duration batch, Repeat(call, calls));
      took += batch;
    }
    if (checks_again) {
      ASSIGN_OR_RETURN(const uint64_t wrong_again, CountWrong(call, shape));
      wrong += wrong_again;
    }
    v1::SweepTiming timing = TimingOf(collective, shape.bytes(), place_.ranks,
                                      absl::ToDoubleMicroseconds(took) / sweep_.iterations());
    timing.set_wrong(wrong);
    return timing;
  }

  absl::StatusOr<absl::Duration> Repeat(const Call& call, uint32_t times) {
    const auto start = std::chrono::steady_clock::now();
    for (uint32_t i = 0; i < times; ++i) RETURN_IF_ERROR(backend_.Start(call));
    RETURN_IF_ERROR(backend_.Wait());
    return absl::FromChrono(std::chrono::steady_clock::now() - start);
  }

  // New values each time, so that an output which is left as it was is wrong.
  absl::Status WriteInput(const Call& call, const Shape& shape) {
    seed_ = seed_ * 1664525 + 1013904223;
    for (uint64_t done = 0; done < shape.input; done += kPiece) {
      const absl::Span<float> piece = absl::MakeSpan(wanted_).subspan(0, shape.input - done);
      Pattern(place_.ranks, seed_).Fill(place_.rank, done, piece);
      RETURN_IF_ERROR(backend_.Write(piece, call.input + done));
    }
    return absl::OkStatus();
  }

  absl::StatusOr<uint64_t> CountWrong(const Call& call, const Shape& shape) {
    uint64_t wrong = 0;
    for (uint64_t done = 0; done < shape.output;) {
      const Source source = SourceOf(call, done / call.count, place_);
      const uint64_t within = done % call.count;
      const uint64_t size = std::min(kPiece, call.count - within);
      Pattern(place_.ranks, seed_).Fill(source.rank, source.first + within, {wanted_.data(), size});
      RETURN_IF_ERROR(backend_.Read(call.output + done, {found_.data(), size}));
      // NOLINTNEXTLINE(bugprone-suspicious-memory-comparison): the bits must be the same.
      const bool same = std::memcmp(found_.data(), wanted_.data(), size * sizeof(float)) == 0;
      for (uint64_t i = 0; !same && i < size; ++i) {
        if (found_[i] == wanted_[i] || wrong++ > 0) continue;
        watchdog_.SawWrongValues(
            absl::StrFormat("element %d%s is %.9g, not %.9g", done + i,
                            source.rank ? absl::StrCat(", from rank ", *source.rank, ",") : "",
                            found_[i], wanted_[i]));
      }
      done += size;
    }
    return wrong;
  }

  const v1::Sweep& sweep_;
  const Place& place_;
  Backend& backend_;
  Watchdog& watchdog_;
  uint32_t seed_ = 0;  // The same in all ranks.
  float* input_ = nullptr;
  float* output_ = nullptr;
  float* zero_ = nullptr;
  std::vector<float> wanted_;
  std::vector<float> found_;
};

}  // namespace

absl::Status RunSweep(const v1::Sweep& sweep, const Place& place, Backend& backend,
                      Watchdog& watchdog) {
  return Driver(sweep, place, backend, watchdog).Run();
}

}  // namespace coord::probe
