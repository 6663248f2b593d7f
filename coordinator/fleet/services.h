#pragma once

#include <string>

namespace coord {

class EventLoop;
class Exclusions;
class Fleet;
class OutputRelays;
class Room;
class Store;

// What the parts of a coordinator share. It outlives them.
struct Services {
  EventLoop& loop;
  Store& store;
  Fleet& fleet;
  Room& room;
  Exclusions& exclusions;
  OutputRelays& relays;
  std::string tether;  // Names the coordctl that the coordinator runs in; empty in coordd.
};

}  // namespace coord
