#include "tests/fakes/fake_fabric.h"

#include <fcntl.h>
#include <linux/futex.h>
#include <sys/mman.h>
#include <sys/syscall.h>
#include <unistd.h>

#include <atomic>
#include <climits>
#include <cstdint>
#include <cstdio>
#include <cstdlib>
#include <sstream>
#include <string>
#include <utility>

#include "tests/fakes/fake_host.h"

namespace coord::fake {
namespace {

constexpr int kMostRanks = 1024;
constexpr off_t kBytesPerRank = off_t{1} << 33;  // The file is sparse.
constexpr uintptr_t kCardAddress = uintptr_t{1} << 55;

struct Card {
  int host;
  int id;
};

// The start of a group's file. Each rank's data follows.
struct Header {
  std::atomic<uint32_t> arrivals;
  Card cards[kMostRanks];
};

// A process has one card and one group.
struct State {
  int id = -1;
  std::vector<std::function<void()>> stream;
  bool failed = false;

  int file = -1;
  Header* header = nullptr;
  int rank = 0;
  int ranks = 0;
  uint32_t meetings = 0;

  bool dies = false;
  bool sticks = false;
  bool corrupts = false;
  int call_ms = 0;
} state;

std::string SettingsPath() {
  const char* path = std::getenv("COORD_FAKE_CARDS");
  return path == nullptr ? "/tmp/coord-fake-cards" : path;
}

void Meet() {
  std::atomic<uint32_t>& arrivals = state.header->arrivals;
  const uint32_t all = ++state.meetings * state.ranks;
  if (++arrivals == all) syscall(SYS_futex, &arrivals, FUTEX_WAKE, INT_MAX);
  for (uint32_t seen = 0; (seen = arrivals) < all;)
    syscall(SYS_futex, &arrivals, FUTEX_WAIT, seen, nullptr);
}

// "3" is a card of this host, and "2.3" card 3 of host 2.
bool InGroup(const std::string& name, const Host& host) {
  const size_t dot = name.find('.');
  const Card card{dot == std::string::npos ? host.Number("host", 0) : std::stoi(name),
                  std::stoi(name.substr(dot + 1))};
  for (int rank = 0; rank < state.ranks; ++rank) {
    const Card& member = state.header->cards[rank];
    if (member.host == card.host && member.id == card.id) return true;
  }
  return false;
}

bool HasLink(const Host& host, const std::string& key) {
  std::istringstream links(host.Text(key));
  for (std::string link; std::getline(links, link, ',');) {
    const size_t colon = link.find(':');
    if (InGroup(link.substr(0, colon), host) && InGroup(link.substr(colon + 1), host)) return true;
  }
  return false;
}

bool SpansHosts() {
  const Card* cards = state.header->cards;
  for (int rank = 1; rank < state.ranks; ++rank) {
    if (cards[rank].host != cards[0].host) return true;
  }
  return false;
}

// A file beside the settings counts the card's groups.
bool FlakesNow(const Host& host) {
  const std::string path = SettingsPath() + ".groups-of-" + std::to_string(state.id);
  const int file = open(path.c_str(), O_WRONLY | O_CREAT | O_APPEND, 0666);
  if (write(file, ".", 1) != 1) std::abort();
  const off_t before = lseek(file, 0, SEEK_CUR) - 1;
  close(file);
  const std::string pattern = host.Text("flaky_pattern", "001");
  return pattern[before % pattern.size()] == '1';
}

void ChooseFaults() {
  const Host host;
  state.call_ms = host.Number("call_ms", 0);
  state.corrupts = host.Lists("wrong_alone", state.id);
  if (state.ranks == 1) return;
  state.corrupts = state.corrupts || host.Lists("wrong", state.id);
  state.dies = host.Lists("dead", state.id) || (host.Lists("flaky", state.id) && FlakesNow(host));
  state.sticks = host.Lists("stuck", state.id) || HasLink(host, "cut") ||
                 (host.Number("cut_off", 0) != 0 && SpansHosts());
  if (host.Lists("slow", state.id) || HasLink(host, "slow_links"))
    state.call_ms += host.Number("slow_ms", 100);
}

off_t Offset(int rank, size_t index) {
  return (rank + 1) * kBytesPerRank + static_cast<off_t>(index * sizeof(float));
}

void Put(const void* on_card, size_t count, size_t index = 0) {
  std::vector<float> values(OnHost(on_card), OnHost(on_card) + count);
  if (state.corrupts) values.back() += 1;
  if (pwrite(state.file, values.data(), count * sizeof(float), Offset(state.rank, index)) < 0)
    std::abort();
}

void Get(int rank, size_t index, size_t count, float* values) {
  if (pread(state.file, values, count * sizeof(float), Offset(rank, index)) < 0) std::abort();
}

void Sum(size_t index, size_t count, bool average, float* sums) {
  Get(0, index, count, sums);
  std::vector<float> values(count);
  const float* addends = values.data();
  for (int rank = 1; rank < state.ranks; ++rank) {
    Get(rank, index, count, values.data());
    for (size_t i = 0; i < count; ++i) sums[i] += addends[i];
  }
  for (size_t i = 0; average && i < count; ++i) sums[i] /= static_cast<float>(state.ranks);
}

// As with real cards, the peers of a rank that fails just go on waiting.
void Collective(std::function<void()> put, std::function<void()> get) {
  Enqueue([put = std::move(put), get = std::move(get)] {
    state.failed = state.dies;
    if (state.failed) return;
    while (state.sticks) pause();
    if (state.call_ms > 0) usleep(state.call_ms * 1000);
    put();
    Meet();
    get();
    Meet();
  });
}

}  // namespace

bool OpenCard(int id) {
  state.id = id;
  return TouchChip(id);
}

void* AllocateOnCard(size_t bytes) {
  if (Host().Lists("full", state.id)) return nullptr;
  void* memory = mmap(nullptr, bytes, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
  return memory == MAP_FAILED ? nullptr : static_cast<char*>(memory) + kCardAddress;
}

float* OnHost(const void* on_card) {
  return reinterpret_cast<float*>(static_cast<char*>(const_cast<void*>(on_card)) - kCardAddress);
}

void Enqueue(std::function<void()> work) { state.stream.push_back(std::move(work)); }

bool Drain() {
  for (const auto& work : std::exchange(state.stream, {})) work();
  return !state.failed;
}

bool NameGroup(char* name, size_t size) {
  const std::string settings = SettingsPath();
  std::snprintf(name, size, "%s/group-XXXXXX", settings.substr(0, settings.rfind('/')).c_str());
  const int file = mkstemp(name);
  return file >= 0 && ftruncate(file, sizeof(Header)) == 0 && close(file) == 0;
}

bool JoinGroup(const char* name, int rank, int ranks) {
  state.file = open(name, O_RDWR);
  void* header = mmap(nullptr, sizeof(Header), PROT_READ | PROT_WRITE, MAP_SHARED, state.file, 0);
  if (header == MAP_FAILED || ranks > kMostRanks || state.id < 0) return false;
  state.header = static_cast<Header*>(header);
  state.rank = rank;
  state.ranks = ranks;
  state.header->cards[rank] = {Host().Number("host", 0), state.id};
  Meet();
  if (rank == 0) unlink(name);
  // Real libraries refuse two ranks on one card too, unless they seem to be on different hosts.
  for (int other = 0; other < ranks && std::getenv("NCCL_HOSTID") == nullptr; ++other) {
    const Card* cards = state.header->cards;
    if (other != rank && cards[other].host == cards[rank].host && cards[other].id == state.id)
      return false;
  }
  ChooseFaults();
  return true;
}

void AllReduce(const void* input, void* output, size_t count, bool average) {
  Collective([=] { Put(input, count); }, [=] { Sum(0, count, average, OnHost(output)); });
}

void ReduceScatter(const void* input, void* output, size_t count, bool average) {
  Collective([=] { Put(input, count * state.ranks); },
             [=] { Sum(state.rank * count, count, average, OnHost(output)); });
}

void AllGather(const void* input, void* output, size_t count) {
  Collective([=] { Put(input, count); },
             [=] {
               for (int rank = 0; rank < state.ranks; ++rank)
                 Get(rank, 0, count, OnHost(output) + rank * count);
             });
}

void Broadcast(const void* input, void* output, size_t count, int root) {
  Collective([=] { Put(input, count); }, [=] { Get(root, 0, count, OnHost(output)); });
}

void AllToAll(const void* input, const void* output, size_t count) {
  Collective([=] { Put(input, count * state.ranks); },
             [=] {
               for (int rank = 0; rank < state.ranks; ++rank)
                 Get(rank, state.rank * count, count, OnHost(output) + rank * count);
             });
}

void SendAndReceive(const std::vector<Transfer>& sends, const std::vector<Transfer>& receives) {
  Collective(
      [=] {
        for (const auto& [buffer, count, peer] : sends) Put(buffer, count, peer * count);
      },
      [=] {
        for (const auto& [buffer, count, peer] : receives)
          Get(peer, state.rank * count, count, OnHost(buffer));
      });
}

}  // namespace coord::fake
