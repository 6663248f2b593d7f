#pragma once

#include <deque>
#include <string>

#include "absl/container/flat_hash_map.h"
#include "agent/pmi/job.h"
#include "common/loop/event_loop.h"

namespace coord::pmi {

// Serves PMI-1, the protocol of MPICH and its descendants: lines of KEY=VALUE words, a store of
// strings, and a barrier after which every node has what any rank has put.
class Pmi1Server {
 public:
  // The local ranks' sockets are numbered consecutively.
  Pmi1Server(EventLoop& loop, Job& job, int first_socket);

 private:
  using Request = absl::flat_hash_map<absl::string_view, absl::string_view>;
  struct Client {
    Client(Pmi1Server& server, EventLoop& loop, uint32_t local_rank, int socket)
        : local_rank(local_rank),
          socket(socket),
          watch(loop, socket, [this, &server] { server.Read(*this); }) {}

    const uint32_t local_rank;
    const int socket;
    ReadWatch watch;
    std::string input;
  };

  void Read(Client& client);
  void Serve(Client& client, absl::string_view line);
  void Put(Client& client, absl::string_view key, absl::string_view value);
  void EnterBarrier();
  void LeaveBarrier(absl::string_view all_puts);
  void Reply(Client& client, absl::string_view reply);
  void Refuse(Client& client, absl::string_view deed);

  Job& job_;
  std::deque<Client> clients_;
  absl::flat_hash_map<std::string, std::string> store_;
  std::string new_puts_;  // Since the last barrier, as lines of KEY=VALUE.
  size_t in_barrier_ = 0;
};

}  // namespace coord::pmi
