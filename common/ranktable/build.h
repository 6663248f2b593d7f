// Makes a rank table of what is known about hosts. It never makes up an address.
#pragma once

#include <string>
#include <vector>

#include "common/ranktable/rules.h"

namespace coord::ranktable {

struct Host {
  std::string name;
  std::string address;                 // May be empty.
  std::vector<const v1::Card*> cards;  // In rank order; at least one.
};

// Ranks run through `hosts` in order. The form is 1.2 if they are in super pods, and else 1.0.
// The table is fit for use if this adds no error to `problems`.
RankTable Build(const std::vector<Host>& hosts, const Setting& setting, Problems& problems);

// What a table cannot show: that the cards can work with each other.
void CheckCards(const std::vector<Host>& hosts, Problems& problems);

// The JSON of a table that Build has made.
std::string Format(const RankTable& table);

}  // namespace coord::ranktable
