// coord-pmi: serves one task's ranks what MPI and Horovod need to find their peers. An executor
// starts it as the job's user, with the descriptors of descriptors.h.
#include <sys/prctl.h>
#include <sys/socket.h>

#include <csignal>
#include <cstdio>

#include "absl/strings/str_split.h"
#include "agent/pmi/descriptors.h"
#include "agent/pmi/fence_client.h"
#include "agent/pmi/horovod_store.h"
#include "agent/pmi/pmi1_server.h"
#include "agent/pmi/pmix_server.h"
#include "common/job/environment.h"
#include "common/os/clock.h"
#include "common/text/host_list.h"

namespace coord::pmi {
namespace {

// A library aborts by itself when a peer dies, and that news can be faster than the death's own.
// So an abort counts only from this much later, and until then its rank is kept alive, so that it
// causes no deaths itself.
constexpr absl::Duration kAbortDelay = absl::Milliseconds(100);

// This fails only if the executor is gone, which ends the program.
void Tell(const v1::PmiEvent& event) {
  const std::string packet = event.SerializeAsString();
  TEMP_FAILURE_RETRY(send(kEventFd, packet.data(), packet.size(), 0));
}

void SayReady() {
  v1::PmiEvent event;
  event.set_ready(true);
  Tell(event);
}

class Server final : public Job {
 public:
  explicit Server(EventLoop& loop) : loop_(loop) {}

  absl::Status Start(const v1::PmiInput& input) {
    const v1::Wireup& wireup = input.wireup();
    RETURN_IF_ERROR(Describe(input));
    if (HasPeers(wireup)) fences_.emplace(loop_, kFenceFd, std::bind_front(&Server::Fail, this));
    if (wireup.mpi()) RETURN_IF_ERROR(ServeMpi());
    if (wireup.store_port() != 0) {
      RETURN_IF_ERROR(store_.emplace(loop_).Listen(wireup.store_address(), wireup.store_port()));
    }
    if (wireup.await_store()) {
      // Horovod gives up on a store that refuses it for a second or two.
      Fence("Horovod", "", [](const std::string&) { SayReady(); });
    } else {
      SayReady();
    }
    return absl::OkStatus();
  }

  void OnInit(uint32_t local_rank, absl::string_view protocol) override {
    v1::MpiStatus& rank = ranks_[local_rank];
    // Each half of the ranks would wait for the other in its own kind of fence.
    if (rank.inits() == protocols_.size()) protocols_.emplace_back(protocol);
    if (protocols_[rank.inits()] != protocol) {
      return Fail("some of its ranks speak PMIx and some PMI-1; all must use the same MPI library");
    }
    rank.set_inits(rank.inits() + 1);
    Report(local_rank);
  }

  void OnFinalize(uint32_t local_rank) override {
    ranks_[local_rank].set_finalizes(ranks_[local_rank].finalizes() + 1);
    Report(local_rank);
  }

  void OnWords(uint32_t local_rank, absl::string_view words) override {
    v1::PmiEvent event;
    event.set_local_rank(local_rank);
    for (const absl::string_view piece :
         absl::StrSplit(words, absl::ByLength(kMaxEventBytes / 2))) {
      event.set_words(std::string(piece));
      Tell(event);
    }
  }

  void OnAbort(uint32_t local_rank, int code, Callback release) override {
    aborts_.push_back({local_rank, code, std::move(release)});
    if (!abort_timer_.pending()) abort_timer_.Start(kAbortDelay);
  }

  void ReportAborts() {
    for (const Abort& abort : std::exchange(aborts_, {})) {
      ranks_[abort.local_rank].set_aborted_ns(WallNanos());
      ranks_[abort.local_rank].set_abort_code(abort.code);
      Report(abort.local_rank);
      abort.release();
    }
  }

  void Fail(absl::string_view error) override {
    v1::PmiEvent event;
    event.set_error(std::string(error));
    Tell(event);
  }

  void Fence(absl::string_view protocol, std::string part, FenceDone done) override {
    if (fences_) return fences_->Enter(protocol, std::move(part), std::move(done));
    loop_.Post([part = std::move(part), done = std::move(done)] { done(part); });
  }

 private:
  struct Abort {
    uint32_t local_rank;
    int code;
    Callback release;
  };

  absl::Status Describe(const v1::PmiInput& input) {
    name = JobName(input.run_id());
    session_directory = input.session_directory();
    node_index = input.wireup().node_index();
    ASSIGN_OR_RETURN(const std::vector<std::string> hosts, ParseHostList(input.wireup().hosts()));
    uint32_t first_rank = 0;
    for (const v1::Wireup::Block& block : input.wireup().layout()) {
      for (uint32_t i = 0; i < block.nodes(); ++i, first_rank += block.ranks_per_node()) {
        nodes.push_back({hosts.at(nodes.size()), first_rank, block.ranks_per_node()});
      }
    }
    return absl::OkStatus();
  }

  absl::Status ServeMpi() {
    ranks_.resize(here().rank_count);
    pmi1_.emplace(loop_, *this, kFirstRankFd);
    RETURN_IF_ERROR(StartPmixServer(loop_, *this));
    for (uint32_t local_rank = 0; local_rank < ranks_.size(); ++local_rank) {
      ASSIGN_OR_RETURN(const std::vector<std::string> entries, AddPmixClient(local_rank));
      v1::PmiEvent event;
      event.set_local_rank(local_rank);
      for (const std::string& entry : entries) {
        const std::pair<absl::string_view, absl::string_view> parts =
            absl::StrSplit(entry, absl::MaxSplits('=', 1));
        AddVariable(*event.mutable_variables(), v1::ORIGIN_GENERATED, parts.first, parts.second);
      }
      Tell(event);
    }
    return absl::OkStatus();
  }

  void Report(uint32_t local_rank) {
    v1::PmiEvent event;
    event.set_local_rank(local_rank);
    *event.mutable_mpi() = ranks_[local_rank];
    Tell(event);
  }

  EventLoop& loop_;
  std::vector<v1::MpiStatus> ranks_;
  std::vector<std::string> protocols_;  // Of the ranks' first MPI program, their second, and so on.
  std::vector<Abort> aborts_;
  Timer abort_timer_{loop_, [this] { ReportAborts(); }};
  std::optional<FenceClient> fences_;
  std::optional<Pmi1Server> pmi1_;
  std::optional<HorovodStore> store_;
};

[[noreturn]] void Main(const v1::PmiInput& input) {
  prctl(PR_SET_NAME, "coord-pmi");
  // Ranks that are being stopped may still save their work and call MPI_Finalize.
  std::signal(SIGTERM, SIG_IGN);
  EventLoop loop;
  bool dismissed = false;
  const ReadWatch executor(loop, kEventFd, [&] { dismissed = true; });
  Server server(loop);
  if (const absl::Status started = server.Start(input); !started.ok()) {
    server.Fail(started.message());
  }
  loop.RunUntil([&] { return dismissed; });
  server.ReportAborts();  // Some libraries exit without waiting for an answer.
  // libpmix's thread is still running, and the executor removes its files.
  _exit(0);
}

}  // namespace
}  // namespace coord::pmi

int main(int argc, char** /*argv*/) {
  coord::v1::PmiInput input;
  if (argc != 3 || !input.ParseFromFileDescriptor(coord::pmi::kInputFd) || !input.has_wireup()) {
    std::fputs("coord-pmi is started by coord-executor, not by hand\n", stderr);
    return 2;
  }
  coord::pmi::Main(input);
}
