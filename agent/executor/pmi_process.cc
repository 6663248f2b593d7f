#include "agent/executor/pmi_process.h"

#include <sys/mman.h>
#include <sys/socket.h>
#include <sys/stat.h>

#include <cstdio>

#include "absl/strings/ascii.h"
#include "agent/pmi/descriptors.h"
#include "agent/spool/fence_socket.h"
#include "common/os/file.h"
#include "common/os/process.h"
#include "common/os/remove_tree.h"
#include "common/os/unix_socket.h"
#include "common/text/display.h"
#include "coord/v1/wireup.pb.h"

namespace coord::executor {
namespace {

constexpr char kSharedMemory[] = "/dev/shm";
constexpr size_t kLongestError = 1000;

// Open MPI maps files in there, so it should be in memory. The scratch directory's name is the
// task's alone, even among several agents on one machine.
std::string SessionDirectory(const std::string& scratch) {
  if (access(kSharedMemory, W_OK) != 0) return scratch + "/mpi";
  return absl::StrCat(kSharedMemory, scratch.substr(scratch.rfind('/')), "-mpi");
}

// MPICH 5 cannot be told where to keep its segments, and removes them only in MPI_Finalize. It
// names them after the FNV-1a hash of the job's name, and the node's index.
void RemoveMpichSegments(const v1::Task& task) {
  uint32_t hash = 2166136261;
  for (const unsigned char byte : pmi::JobName(task.run_id())) hash = (hash ^ byte) * 16777619;
  for (const char* kind : {"shm", "vci"}) {
    shm_unlink(absl::StrCat("/mpich_", kind, "_", absl::Hex(hash), "_", task.wireup().node_index())
                   .c_str());
  }
}

}  // namespace

PmiProcess::PmiProcess(EventLoop& loop, const v1::Task& task, JobUser user, v1::TaskStatus& status,
                       Observer observer)
    : loop_(loop),
      task_(task),
      user_(std::move(user)),
      status_(status),
      observer_(std::move(observer)),
      ranks_(task.ranks_size()),
      ready_timer_(loop, observer_.ready) {}

PmiProcess::~PmiProcess() {
  if (session_directory_.empty()) return;
  user_
      .Run([this] {
        RemoveTree(session_directory_);
        RemoveMpichSegments(task_);
        return absl::OkStatus();
      })
      .IgnoreError();
}

absl::Status PmiProcess::Start(const std::string& task_directory) {
  const v1::Wireup& wireup = task_.wireup();
  if (wireup.mpi()) session_directory_ = SessionDirectory(task_.scratch_directory());
  v1::PmiInput input;
  input.set_run_id(task_.run_id());
  *input.mutable_wireup() = wireup;
  input.set_session_directory(session_directory_);

  ASSIGN_OR_RETURN(const Fd program, OpenFile(SiblingProgram("coord-pmi"), O_PATH));
  ASSIGN_OR_RETURN(const Fd its_input, MemoryFile(input.SerializeAsString()));
  ASSIGN_OR_RETURN(log_, MemoryFile(""));
  Fd its_events;
  ASSIGN_OR_RETURN(std::tie(events_, its_events), MakeSocketPair(SOCK_SEQPACKET));
  ASSIGN_OR_RETURN(const Fd fences,
                   pmi::HasPeers(wireup) ? spool::ListenForFences(task_directory) : Fd());
  SpawnOptions options{
      .arguments = {absl::StrCat("/proc/self/fd/", pmi::kProgramFd), "coord-pmi", task_.run_id()},
      .descriptors = {its_input.get(), log_.get(), log_.get(), program.get(), its_events.get(),
                      fences.get()}};
  std::vector<Fd> its_sockets(wireup.mpi() ? ranks_.size() : 0);
  for (size_t local = 0; local < its_sockets.size(); ++local) {
    ASSIGN_OR_RETURN(std::tie(ranks_[local].socket, its_sockets[local]),
                     MakeSocketPair(SOCK_STREAM));
    options.descriptors.push_back(its_sockets[local].get());
  }
  // It becomes our child when the process that starts it exits.
  RETURN_IF_ERROR(user_.Run([&] {
    if (wireup.mpi() && mkdir(session_directory_.c_str(), S_IRWXU) != 0) {
      return ErrnoError(absl::StrCat("cannot create ", session_directory_));
    }
    return WithContext(Spawn(options).status(), "coord-pmi");
  }));
  watch_.emplace(loop_, events_.get(), [this] { Drain(); });
  if (fences.valid()) observer_.changed(/*urgent=*/true);  // So that the agent connects.
  return absl::OkStatus();
}

Fd PmiProcess::Equip(Variables& variables) {
  const int local = started_count_++;
  Rank& rank = ranks_[local];
  if (!rank.socket.valid()) return {};
  status_.mutable_ranks(local)->mutable_mpi();
  variables.MergeFrom(rank.variables);
  AddVariable(variables, v1::ORIGIN_GENERATED, "PMI_FD", rank.socket.get());
  return std::move(rank.socket);
}

void PmiProcess::Drain() {
  // More than fit in the socket. A live writer could otherwise keep us here for ever.
  constexpr int kMostPackets = 1000;
  char packet[pmi::kMaxEventBytes];
  for (int packets = 0; watch_ && packets < kMostPackets; ++packets) {
    const ssize_t size = recv(events_.get(), packet, sizeof packet, MSG_DONTWAIT);
    if (size < 0 && errno == EAGAIN) return;
    if (size > 0) {
      OnEvent({packet, static_cast<size_t>(size)});
      continue;
    }
    watch_.reset();
    const off_t end = lseek(log_.get(), 0, SEEK_END);
    lseek(log_.get(), std::max<off_t>(end - off_t{kLongestError / 2}, 0), SEEK_SET);
    std::string words = ReadAll(log_.get(), kLongestError).value_or("");
    absl::StripAsciiWhitespace(&words);
    Fail(absl::StrCat("its coord-pmi has ended", words.empty() ? "" : ": ", words));
  }
}

void PmiProcess::OnEvent(absl::string_view packet) {
  v1::PmiEvent event;
  if (!event.ParseFromArray(packet.data(), static_cast<int>(packet.size())) ||
      event.local_rank() >= ranks_.size()) {
    return Fail("its coord-pmi sent a malformed message");
  }
  const int local = static_cast<int>(event.local_rank());
  if (!event.error().empty()) return Fail(event.error());
  if (!event.variables().empty()) ranks_[local].variables = event.variables();
  if (event.ready() && !is_stopping_ && !std::exchange(is_ready_, true)) {
    ready_timer_.Start(absl::ZeroDuration());
  }
  if (local >= started_count_) return;
  if (!event.words().empty()) observer_.words(local, event.words());
  if (!event.has_mpi()) return;
  v1::MpiStatus& mpi = *status_.mutable_ranks(local)->mutable_mpi();
  if (mpi.aborted_ns() != 0) return;
  mpi = event.mpi();
  observer_.changed(/*urgent=*/mpi.aborted_ns() != 0);
}

void PmiProcess::Fail(absl::string_view error) {
  if (is_stopping_) return;
  Stop();
  if (status_.error().empty()) status_.set_error(Abbreviated(Printable(error), kLongestError));
  observer_.changed(/*urgent=*/true);
}

void PmiProcess::Stop() {
  ready_timer_.Cancel();
  is_stopping_ = true;
  shutdown(events_.get(), SHUT_WR);
}

}  // namespace coord::executor
