// What the stand-ins for NCCL and HCCL share: one card with a stream, and a group whose ranks move
// real data through a file. README.md lists the faults that can be set.
#pragma once

#include <cstddef>
#include <functional>
#include <vector>

namespace coord::fake {

// False: the card is lost.
bool OpenCard(int id);

// Null: its memory is full. Like a real card's, the address faults when the host uses it.
void* AllocateOnCard(size_t bytes);
float* OnHost(const void* on_card);

// Work is done only when it is waited for. False: the card has failed.
void Enqueue(std::function<void()> work);
bool Drain();

// Writes the name by which ranks find a new group.
bool NameGroup(char* name, size_t size);
bool JoinGroup(const char* name, int rank, int ranks);

struct Transfer {
  const void* buffer;
  size_t count;
  int peer;
};

// These enqueue. Every rank of the group takes part in each.
void AllReduce(const void* input, void* output, size_t count, bool average);
void ReduceScatter(const void* input, void* output, size_t count, bool average);
void AllGather(const void* input, void* output, size_t count);
void Broadcast(const void* input, void* output, size_t count, int root);
void AllToAll(const void* input, const void* output, size_t count);
void SendAndReceive(const std::vector<Transfer>& sends, const std::vector<Transfer>& receives);

}  // namespace coord::fake
