#include "coordinator/run/fence_hub.h"

#include <algorithm>

#include "absl/strings/str_cat.h"
#include "common/text/display.h"

namespace coord {
namespace {

// A task that ends in any other way stops the job, and with a better explanation than ours.
bool HasDeparted(const v1::TaskStatus& task) {
  return task.ended() && task.error().empty() &&
         std::ranges::all_of(task.ranks(), [](const v1::RankStatus& rank) {
           return rank.exit_code() == 0 && rank.mpi().inits() > 0 &&
                  rank.mpi().finalizes() == rank.mpi().inits();
         });
}

}  // namespace

FenceHub::FenceHub(EventLoop& loop, const v1::Job& job)
    : job_(job),
      nodes_(job.tasks_size()),
      pacer_(loop, std::bind_front(&FenceHub::SendPiece, this)) {
  for (int i = 0; i < job.tasks_size(); ++i) OnTaskStatus(i);
}

void FenceHub::Accept(int node_index, rpc::FenceStream stream) {
  Node& node = nodes_[node_index] = {std::move(stream)};
  node.stream.Listen(
      {.message = [this, node_index](const v1::FencePiece& piece) { OnPiece(node_index, piece); },
       .closed = [&node](const absl::Status&) { node = {}; },
       .drained =
           [this, &node, node_index] {
             pacer_.OnDrained(node_index);
             if (node.piece_due) pacer_.Add(node_index);
           }});
}

void FenceHub::OnTaskStatus(int node_index) {
  if (!HasDeparted(job_.tasks(node_index))) return;
  departed_.push_back(node_index);
  CheckDeparted();
}

void FenceHub::OnPiece(int node_index, const v1::FencePiece& piece) {
  std::string& part = nodes_[node_index].part;
  if (part.size() + piece.data().size() > rpc::kMaxFencePartBytes) {
    return Fail(node_index, absl::StrCat("its ranks brought more than ",
                                         FormatBytes(rpc::kMaxFencePartBytes), " to an MPI fence"));
  }
  part += piece.data();
  if (!piece.last()) return;
  const absl::Status status = Arrive(node_index, piece, std::exchange(part, {}));
  if (!status.ok()) Fail(node_index, status.message());
}

absl::Status FenceHub::Arrive(int node_index, const v1::FencePiece& last, absl::string_view part) {
  const uint64_t number = last.fence();
  if (!fences_.empty() && number + 1 < fences_.rbegin()->first) return absl::OkStatus();
  std::erase_if(fences_, [number](const auto& item) { return item.first + 1 < number; });
  Fence& fence = fences_[number];
  if (fence.arrived.empty()) {
    fence.protocol = last.protocol();
    fence.arrived.resize(nodes_.size());
    fence.missing = nodes_.size();
  }
  if (last.protocol() != fence.protocol) {
    return absl::FailedPreconditionError(
        absl::StrCat("its ranks speak ", Quoted(last.protocol()), " and another node's speak ",
                     Quoted(fence.protocol), "; all must use the same MPI library"));
  }
  if (!fence.arrived[node_index]) {
    if (fence.data->size() + part.size() > rpc::kMaxFenceBytes) {
      return absl::OutOfRangeError(absl::StrCat(
          "the ranks brought more than ", FormatBytes(rpc::kMaxFenceBytes), " to an MPI fence"));
    }
    absl::StrAppend(fence.data.get(), part);
    fence.arrived[node_index] = true;
    --fence.missing;
  }
  if (!last.passed()) fence.waiting.push_back(node_index);
  fence.missing == 0 ? Release(number) : CheckDeparted();
  return absl::OkStatus();
}

void FenceHub::Release(uint64_t number) {
  Fence& fence = fences_.at(number);
  for (const int node_index : std::exchange(fence.waiting, {})) {
    Node& node = nodes_[node_index];
    // A node that has reconnected is on the list twice.
    if (!node.stream || (node.result && node.fence == number)) continue;
    node.fence = number;
    node.result = fence.data;
    node.unsent = *fence.data;
    node.piece_due = true;
    pacer_.Add(node_index);
  }
}

size_t FenceHub::SendPiece(uint64_t node_index) {
  Node& node = nodes_[node_index];
  if (!node.piece_due) return 0;
  const v1::FencePiece piece = rpc::CutPiece(node.fence, node.unsent);
  node.piece_due = !piece.last();
  node.stream.Send(piece);
  return piece.data().size();
}

void FenceHub::CheckDeparted() {
  if (job_.has_stop()) return;
  for (auto& [number, fence] : fences_) {
    if (fence.waiting.empty()) continue;
    const auto absent = std::ranges::find_if(
        departed_, [&arrived = fence.arrived](int node) { return !arrived[node]; });
    if (absent == departed_.end()) continue;
    for (const int node_index : std::exchange(fence.waiting, {})) {
      Fail(node_index, absl::StrCat("its ranks wait in an MPI fence for those of ",
                                    job_.plan().nodes(*absent).name(), ", which have finished"));
    }
  }
}

void FenceHub::Fail(int node_index, absl::string_view error) {
  rpc::FenceStream& stream = nodes_[node_index].stream;
  if (!stream) return;
  v1::FencePiece refusal;
  refusal.set_error(std::string(error));
  stream.Send(refusal);
  stream.SetReading(false);
}

}  // namespace coord
