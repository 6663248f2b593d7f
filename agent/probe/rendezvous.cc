#include "agent/probe/rendezvous.h"

#include <netdb.h>
#include <netinet/in.h>
#include <netinet/tcp.h>
#include <poll.h>
#include <sys/socket.h>

#include <algorithm>
#include <cstring>
#include <deque>
#include <memory>
#include <utility>

#include "absl/time/clock.h"
#include "agent/probe/failure.h"
#include "common/os/file.h"
#include "common/text/display.h"
#include "common/text/index_list.h"

namespace coord::probe {
namespace {

constexpr size_t kMostStrangers = 64;
// A message holds one library's id, or an address for each rank.
constexpr size_t kLongestId = 8 * kKiB;
constexpr size_t kLongestAddress = 512;
constexpr absl::Duration kLongestPause = absl::Milliseconds(50);

using Address = std::unique_ptr<addrinfo, decltype(&freeaddrinfo)>;

absl::StatusOr<Address> Resolve(const Place& place) {
  const addrinfo hints{.ai_flags = AI_NUMERICSERV, .ai_socktype = SOCK_STREAM};
  addrinfo* found = nullptr;
  const int error = getaddrinfo(place.master_address.c_str(),
                                absl::StrCat(place.master_port).c_str(), &hints, &found);
  if (error == 0) return Address(found, freeaddrinfo);
  return absl::InvalidArgumentError(
      absl::StrCat("MASTER_ADDR is ", Quoted(place.master_address), ": ", gai_strerror(error)));
}

// Accepted sockets inherit the options.
absl::StatusOr<Fd> OpenSocket(const addrinfo& address, int flags) {
  Fd fd(socket(address.ai_family, SOCK_STREAM | SOCK_CLOEXEC | flags, 0));
  if (!fd.valid()) return ErrnoError("cannot open a socket");
  const int on = 1;
  setsockopt(fd.get(), IPPROTO_TCP, TCP_NODELAY, &on, sizeof on);
  setsockopt(fd.get(), SOL_SOCKET, SO_REUSEADDR, &on, sizeof on);  // The agent holds the port.
  return fd;
}

std::string Encode(uint32_t number) {
  const uint32_t wire = htonl(number);
  return {reinterpret_cast<const char*>(&wire), sizeof wire};
}

uint32_t Decode(absl::string_view bytes) {
  uint32_t wire = 0;
  std::memcpy(&wire, bytes.data(), sizeof wire);
  return ntohl(wire);
}

std::string Hello(const Place& place, uint32_t rank) {
  return Encode(rank) + Encode(place.ranks) + place.run_id;
}

// In a time that tells nothing of where they differ.
bool SameSecret(absl::string_view a, absl::string_view b) {
  int difference = 0;
  for (size_t i = 0; i < a.size(); ++i) difference |= a[i] ^ b[i];
  return difference == 0;
}

// Adds to `bytes`, up to `size`. False: the connection has ended.
bool ReadSome(const Fd& fd, size_t size, std::string& bytes) {
  char buffer[4096];
  const ssize_t count = read(fd.get(), buffer, std::min(sizeof buffer, size - bytes.size()));
  if (count > 0) bytes.append(buffer, count);
  return count > 0 || (count < 0 && errno == EINTR);
}

absl::Status Lost(uint32_t peer) {
  return Failure(v1::PROBE_OUTCOME_PEER_FAILED, "rank ", peer, " closed its connection");
}

}  // namespace

absl::Status Rendezvous::Join() {
  if (place_.ranks == 1) return absl::OkStatus();
  return place_.rank == 0 ? Admit() : Dial();
}

absl::Status Rendezvous::Admit() {
  ASSIGN_OR_RETURN(const Address address, Resolve(place_));
  ASSIGN_OR_RETURN(const Fd listener, OpenSocket(*address, SOCK_NONBLOCK));
  if (bind(listener.get(), address->ai_addr, address->ai_addrlen) != 0 ||
      listen(listener.get(), SOMAXCONN) != 0) {
    return ErrnoError(
        absl::StrCat("cannot listen on port ", place_.master_port, " of ", place_.master_address));
  }
  struct Caller {
    Fd fd;
    std::string hello;
  };
  std::deque<Caller> callers;
  peers_.resize(place_.ranks);
  IndexList absent;
  for (uint32_t rank = 1; rank < place_.ranks; ++rank) absent.push_back(rank);
  const size_t hello_size = Hello(place_, 0).size();

  while (!absent.empty()) {
    watchdog_.Note("waiting for rank " + FormatIndexList(absent));
    std::vector<pollfd> watched = {{.fd = listener.get(), .events = POLLIN}};
    for (const Caller& caller : callers)
      watched.push_back({.fd = caller.fd.get(), .events = POLLIN});
    poll(watched.data(), watched.size(), -1);
    for (size_t i = 0; i < callers.size(); ++i) {
      auto& [fd, hello] = callers[i];
      if (watched[i + 1].revents == 0) continue;
      if (!ReadSome(fd, hello_size, hello)) fd.Close();
      if (hello.size() < hello_size) continue;
      const uint32_t rank = Decode(hello);
      Fd connection = std::exchange(fd, Fd());
      if (SameSecret(hello, Hello(place_, rank)) && std::erase(absent, rank) > 0)
        peers_[rank] = std::move(connection);
    }
    std::erase_if(callers, [](const Caller& caller) { return !caller.fd.valid(); });
    // Those who say nothing hold up no one, and make way in the end.
    if (callers.size() >= absent.size() + kMostStrangers) callers.pop_front();
    if (Fd fd(accept4(listener.get(), nullptr, nullptr, SOCK_CLOEXEC)); fd.valid()) {
      callers.push_back({std::move(fd)});
    } else if (errno == EMFILE || errno == ENFILE) {
      return ErrnoError("cannot accept a rank");
    }
  }
  return absl::OkStatus();
}

absl::Status Rendezvous::Dial() {
  ASSIGN_OR_RETURN(const Address address, Resolve(place_));
  const std::string calling =
      absl::StrCat("calling rank 0 on port ", place_.master_port, " of ", place_.master_address);
  watchdog_.Note(calling);
  for (absl::Duration pause = absl::Milliseconds(1);;
       pause = std::min(pause * 1.2, kLongestPause)) {
    ASSIGN_OR_RETURN(Fd fd, OpenSocket(*address, 0));
    if (connect(fd.get(), address->ai_addr, address->ai_addrlen) == 0) {
      peers_.push_back(std::move(fd));
      return WriteAll(peers_[0].get(), Hello(place_, place_.rank)).ok() ? absl::OkStatus()
                                                                        : Lost(0);
    }
    const int error = errno;
    watchdog_.Note(std::string(ErrnoError(calling, error).message()));
    absl::SleepFor(pause);
  }
}

absl::Status Rendezvous::Send(uint32_t peer, const Parcels& parcels) {
  v1::ProbeParcels message;
  message.mutable_by_rank()->insert(parcels.begin(), parcels.end());
  const std::string bytes = message.SerializeAsString();
  return WriteAll(peers_[peer].get(), Encode(bytes.size()) + bytes).ok() ? absl::OkStatus()
                                                                         : Lost(peer);
}

absl::StatusOr<Rendezvous::Parcels> Rendezvous::Receive(uint32_t peer) {
  watchdog_.Note(absl::StrCat("waiting for rank ", peer));
  const auto read_exactly = [&](size_t size) -> absl::StatusOr<std::string> {
    std::string bytes;
    while (bytes.size() < size) {
      if (!ReadSome(peers_[peer], size, bytes)) return Lost(peer);
    }
    return bytes;
  };
  const auto nonsense = [peer] {
    return absl::InvalidArgumentError(absl::StrCat("rank ", peer, " does not speak as a probe"));
  };
  ASSIGN_OR_RETURN(const std::string size, read_exactly(sizeof(uint32_t)));
  if (Decode(size) > kLongestId + kLongestAddress * place_.ranks) return nonsense();
  ASSIGN_OR_RETURN(const std::string bytes, read_exactly(Decode(size)));
  v1::ProbeParcels message;
  if (!message.ParseFromString(bytes)) return nonsense();
  Parcels parcels(message.by_rank().begin(), message.by_rank().end());
  if (!parcels.empty() && parcels.rbegin()->first >= place_.ranks) return nonsense();
  return parcels;
}

absl::StatusOr<Rendezvous::Parcels> Rendezvous::Exchange(const Parcels& parcels) {
  std::vector<Parcels> inboxes(place_.rank == 0 ? place_.ranks : 1);
  if (place_.rank != 0) {
    RETURN_IF_ERROR(Send(0, parcels));
    ASSIGN_OR_RETURN(inboxes[0], Receive(0));
  } else {
    for (uint32_t sender = 0; sender < place_.ranks; ++sender) {
      ASSIGN_OR_RETURN(Parcels sent, sender == 0 ? parcels : Receive(sender));
      for (auto& [receiver, bytes] : sent) inboxes[receiver][sender] = std::move(bytes);
    }
    for (uint32_t rank = 1; rank < place_.ranks; ++rank) RETURN_IF_ERROR(Send(rank, inboxes[rank]));
  }
  watchdog_.Note("");
  return std::move(inboxes[0]);
}

absl::Status Rendezvous::Share(void* bytes, size_t size) {
  Parcels parcels;
  for (uint32_t rank = 0; place_.rank == 0 && rank < place_.ranks; ++rank)
    parcels[rank].assign(static_cast<const char*>(bytes), size);
  ASSIGN_OR_RETURN(parcels, Exchange(parcels));
  if (parcels[0].size() != size)
    return absl::FailedPreconditionError("rank 0 uses another collective library");
  parcels[0].copy(static_cast<char*>(bytes), size);
  return absl::OkStatus();
}

}  // namespace coord::probe
