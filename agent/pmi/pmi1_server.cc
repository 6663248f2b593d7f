#include "agent/pmi/pmi1_server.h"

#include <sys/socket.h>

#include <cerrno>

#include "absl/strings/match.h"
#include "absl/strings/numbers.h"
#include "absl/strings/str_cat.h"
#include "absl/strings/str_split.h"
#include "common/text/display.h"

namespace coord::pmi {
namespace {

constexpr char kProtocol[] = "PMI-1";
// Hydra's limits, which include the terminating null.
constexpr size_t kNameBytes = 256;
constexpr size_t kKeyBytes = 64;
constexpr size_t kValueBytes = 1024;
constexpr size_t kLongestLine = 4096;

// Which ranks share a node: "(vector,(0,2,4),(2,1,3))" is two nodes of four and then one of three.
std::string ProcessMapping(const std::vector<Node>& nodes) {
  std::string mapping = "(vector";
  for (size_t first = 0, end = 1; first < nodes.size(); first = end++) {
    while (end < nodes.size() && nodes[end].rank_count == nodes[first].rank_count) ++end;
    absl::StrAppend(&mapping, ",(", first, ",", end - first, ",", nodes[first].rank_count, ")");
  }
  return mapping + ")";
}

std::pair<absl::string_view, absl::string_view> KeyAndValue(absl::string_view word) {
  return absl::StrSplit(word, absl::MaxSplits('=', 1));
}

}  // namespace

Pmi1Server::Pmi1Server(EventLoop& loop, Job& job, int first_socket) : job_(job) {
  for (uint32_t local = 0; local < job.here().rank_count; ++local) {
    clients_.emplace_back(*this, loop, local, first_socket + local);
  }
  // Without it, MPICH compares host names.
  if (std::string mapping = ProcessMapping(job.nodes); mapping.size() < kValueBytes) {
    store_["PMI_process_mapping"] = std::move(mapping);
  }
}

void Pmi1Server::Read(Client& client) {
  char buffer[kLongestLine];
  const ssize_t count = recv(client.socket, buffer, sizeof buffer, MSG_DONTWAIT);
  if (count < 0 && errno == EAGAIN) return;
  if (count <= 0) return client.watch.SetEnabled(false);
  client.input.append(buffer, count);
  for (size_t end = 0; (end = client.input.find('\n')) != std::string::npos;) {
    Serve(client, absl::string_view(client.input).substr(0, end));
    client.input.erase(0, end + 1);
  }
  if (client.input.size() > kLongestLine) {
    Refuse(client, absl::StrCat("sent a PMI request of more than ", kLongestLine, " bytes"));
  }
}

void Pmi1Server::Serve(Client& client, absl::string_view line) {
  Request request;
  for (const absl::string_view word : absl::StrSplit(line, ' ', absl::SkipEmpty())) {
    request.insert(KeyAndValue(word));
  }
  const absl::string_view command = request["cmd"];
  if (command == "init") {
    if (request["pmi_version"] != "1") return Refuse(client, "asked for a version of PMI after 1");
    job_.OnInit(client.local_rank, kProtocol);
    Reply(client, "response_to_init pmi_version=1 pmi_subversion=1 rc=0");
  } else if (command == "get_maxes") {
    Reply(client, absl::StrCat("maxes kvsname_max=", kNameBytes, " keylen_max=", kKeyBytes,
                               " vallen_max=", kValueBytes));
  } else if (command == "get_appnum") {
    Reply(client, "appnum appnum=0");
  } else if (command == "get_my_kvsname") {
    Reply(client, "my_kvsname kvsname=" + job_.name);
  } else if (command == "get_universe_size") {
    Reply(client, absl::StrCat("universe_size size=", job_.world_size()));
  } else if (command == "put") {
    const absl::string_view key = request["key"];
    Put(client, key, request["value"]);
  } else if (command == "get") {
    const auto found = store_.find(request["key"]);
    Reply(client, found == store_.end() ? "get_result rc=-1 msg=key_not_found value=unknown"
                                        : "get_result rc=0 msg=success value=" + found->second);
  } else if (command == "barrier_in") {
    EnterBarrier();
  } else if (command == "finalize") {
    job_.OnFinalize(client.local_rank);
    Reply(client, "finalize_ack");
  } else if (int code = 0; command == "abort" && absl::SimpleAtoi(request["exitcode"], &code)) {
    // MPICH 4.0 exits once it has read a reply that has no name.
    job_.OnAbort(client.local_rank, code, [this, &client] { Reply(client, ""); });
  } else {
    Refuse(client,
           absl::StrCat("sent the PMI request ", Quoted(line), ", which coord does not serve"));
  }
}

void Pmi1Server::Put(Client& client, absl::string_view key, absl::string_view value) {
  if (key.size() >= kKeyBytes || value.size() >= kValueBytes || absl::StrContains(key, '=')) {
    return Reply(client, "put_result rc=-1 msg=bad_key_or_value");
  }
  store_[key] = std::string(value);
  absl::StrAppend(&new_puts_, key, "=", value, "\n");
  Reply(client, "put_result rc=0 msg=success");
}

void Pmi1Server::EnterBarrier() {
  if (++in_barrier_ < clients_.size()) return;
  in_barrier_ = 0;
  job_.Fence(kProtocol, std::exchange(new_puts_, {}),
             [this](const std::string& all_puts) { LeaveBarrier(all_puts); });
}

void Pmi1Server::LeaveBarrier(absl::string_view all_puts) {
  for (const absl::string_view line : absl::StrSplit(all_puts, '\n', absl::SkipEmpty())) {
    const auto [key, value] = KeyAndValue(line);
    store_[key] = std::string(value);
  }
  for (Client& client : clients_) Reply(client, "barrier_out");
}

void Pmi1Server::Reply(Client& client, absl::string_view reply) {
  const std::string line = absl::StrCat("cmd=", reply, "\n");
  // A client reads each reply before it asks again, so there is room. One that has died is the
  // executor's to report.
  if (send(client.socket, line.data(), line.size(), MSG_DONTWAIT) < 0 && errno == EAGAIN) {
    Refuse(client, "does not read PMI's replies");
  }
}

void Pmi1Server::Refuse(Client& client, absl::string_view deed) {
  client.watch.SetEnabled(false);
  job_.Fail(absl::StrCat("rank ", job_.here().first_rank + client.local_rank, " ", deed));
}

}  // namespace coord::pmi
