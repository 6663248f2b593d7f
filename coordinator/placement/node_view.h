#pragma once

#include <cstdint>
#include <map>
#include <string>
#include <vector>

#include "coord/v1/hardware.pb.h"
#include "coord/v1/node.pb.h"

namespace coord {

// Whether a text names what others run on a card. Only a refusal does.
enum class Commands { kHidden, kNamed };

// A node as placement sees it.
struct NodeView {
  const v1::Node* node = nullptr;
  const v1::Topology* topology = nullptr;
  std::map<uint32_t, std::string> holders;  // By card index: "job 42 rank 3".
  std::vector<uint32_t> slots;              // Those of its jobs.
  bool use_excluded = false;

  const std::string& name() const { return node->name(); }

  // "it is lost".
  std::string DescribeState() const;
  // The first of `wanted` that it lacks, as "key=value"; empty if it has them all.
  std::string MissingLabel(const google::protobuf::Map<std::string, std::string>& wanted) const;

  // Why `card` cannot be given to a job now, as in "card 3 ..."; empty if it can.
  std::string Obstacle(const v1::Card& card, Commands commands = Commands::kHidden) const;
};

}  // namespace coord
