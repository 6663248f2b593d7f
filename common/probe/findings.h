// The words for what `coordctl check` finds.
#pragma once

#include <string>

#include "coord/v1/check.pb.h"

namespace coord::probe {

// It is a card or a host, and something is wrong with it.
inline bool Convicts(v1::FindingKind kind, v1::Verdict verdict) {
  return (kind == v1::FINDING_KIND_CARD || kind == v1::FINDING_KIND_NODE) &&
         verdict < v1::VERDICT_INCONCLUSIVE;
}

// "gpu07 cards 0-3", "gpu07".
std::string PlaceOf(const v1::HostCards& place);
// "gpu07 card 3 + gpu08 card 3". It is cut short if there are many.
std::string PlaceOf(const google::protobuf::RepeatedPtrField<v1::HostCards>& places);
std::string PlaceOf(const v1::Finding& finding);

// "hanging", "link".
std::string NameOf(v1::Verdict verdict);
std::string NameOf(v1::FindingKind kind);

// "gpu07 card 3: dead card: `summary`".
std::string Describe(const v1::Finding& finding);
// "test 12, round 2, gpu07 cards 2-3: passed in 1.2s at 180 GB/s".
std::string Describe(const v1::CheckTest& test);

}  // namespace coord::probe
