// load_generator HOST:PORT TOKEN-FILE HOSTS: stands in for that many agents.
//
// It takes one command a line on standard input, and answers each with its counts, as JSON:
//
//   count        Does nothing.
//   join         Has the hosts join and connect.
//   scatter      Gives all cards addresses that follow no pattern.
//   fence BYTES  Has each MPI task bring so much to a fence.
//   save PATH    Writes the last file that the first host was sent, as an executor would.
#include <unistd.h>

#include <cstdio>
#include <deque>

#include "absl/strings/numbers.h"
#include "absl/strings/str_split.h"
#include "common/grpc/transport.h"
#include "common/os/file.h"
#include "common/os/host.h"
#include "common/ranktable/packing.h"
#include "common/tls/join_token.h"
#include "tests/bench/load/hardware.h"
#include "tests/bench/load/host.h"

namespace coord::load {
namespace {

// One process does the clients' half of every handshake, and would time out on itself.
constexpr size_t kJoiningAtOnce = 256;

class Generator {
 public:
  Generator(Credentials token, uint32_t hosts)
      : site_{loop_, rpc::DialerForMany(loop_), std::move(token),
              // An agent asks its channel four times a second, which costs the coordinator nothing.
              // Thousands of hosts in one process cannot afford to.
              std::max(absl::Milliseconds(250), hosts * absl::Microseconds(250)),
              [this] { JoinNext(); }} {}

  absl::Status AddHost() {
    ASSIGN_OR_RETURN(std::string key, GeneratePrivateKey());
    ASSIGN_OR_RETURN(std::string public_key, PublicKeyOf(key));
    hosts_.emplace_back(site_, hosts_.size(), std::move(key), std::move(public_key));
    return absl::OkStatus();
  }

  // Until the end of its input.
  absl::Status Run() {
    std::optional<absl::Status> end;
    const ReadWatch commands(loop_, STDIN_FILENO, [&] {
      char line[4096];  // The next is not sent until this one is answered.
      if (std::fgets(line, sizeof line, stdin) == nullptr) {
        end = absl::OkStatus();
      } else if (const absl::Status done = Obey(absl::StripAsciiWhitespace(line)); !done.ok()) {
        end = done;
      }
    });
    loop_.RunUntil([&] { return end.has_value(); });
    return *end;
  }

 private:
  void JoinNext() {
    if (joining_ < hosts_.size()) hosts_[joining_++].Join();
  }

  absl::Status Obey(absl::string_view line) {
    const std::pair<std::string, std::string> words = absl::StrSplit(line, absl::MaxSplits(' ', 1));
    const auto& [command, argument] = words;
    if (command == "join") {
      for (size_t i = 0; i < kJoiningAtOnce; ++i) JoinNext();
    } else if (command == "scatter") {
      for (Host& host : hosts_) host.Scatter();
    } else if (size_t bytes = 0; command == "fence" && absl::SimpleAtoi(argument, &bytes)) {
      for (Host& host : hosts_) host.EnterFence(bytes);
    } else if (command == "save" && site_.last_file) {
      ASSIGN_OR_RETURN(const std::string content,
                       ranktable::Unpack(site_.last_file->packed_rank_table()));
      RETURN_IF_ERROR(WriteFileDurably(argument, content));
    } else if (command != "count") {
      return absl::InvalidArgumentError(absl::StrCat("cannot ", line));
    }
    return WriteAll(STDOUT_FILENO,
                    absl::StrFormat(R"({"ready": %d, "running": %d, "greetings": %d, )"
                                    R"("started": %d, "fences_passed": %d, "bytes": %d})"
                                    "\n",
                                    site_.ready, site_.running, site_.greetings, site_.started,
                                    site_.fences_passed, site_.bytes));
  }

  EventLoop loop_;
  Site site_;
  std::deque<Host> hosts_;
  size_t joining_ = 0;
};

absl::Status Main(const std::vector<std::string>& arguments) {
  uint32_t hosts = 0;
  if (arguments.size() != 3 || !absl::SimpleAtoi(arguments[2], &hosts) || hosts > kMostHosts) {
    return absl::InvalidArgumentError(absl::StrCat(
        "usage: load_generator HOST:PORT TOKEN-FILE HOSTS, with at most ", kMostHosts, " hosts"));
  }
  RaiseOpenFileLimit();
  ASSIGN_OR_RETURN(const HostPort coordinator, ParseHostPort(arguments[0]));
  ASSIGN_OR_RETURN(const JoinToken token, ReadJoinToken(arguments[1]));
  Generator generator({coordinator, token.authority, {}, token.secret}, hosts);
  for (uint32_t i = 0; i < hosts; ++i) RETURN_IF_ERROR(generator.AddHost());
  return generator.Run();
}

}  // namespace
}  // namespace coord::load

int main(int argc, char** argv) {
  const absl::Status status = coord::load::Main({argv + 1, argv + argc});
  if (!status.ok()) std::fprintf(stderr, "%s\n", status.ToString().c_str());
  return status.ok() ? 0 : 2;
}
