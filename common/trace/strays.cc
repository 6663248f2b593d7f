#include "common/trace/strays.h"

#include <utility>

namespace coord::trace {
namespace {

using Bucket = StrayFinder::Bucket;

constexpr int64_t kMinute = 60'000'000'000;
constexpr int64_t kHour = 60 * kMinute;
// Strays are at most a tenth of a file's spans, and over ten times the others' length from them.
constexpr int64_t kStrayRatio = 10;

// Spans that no pause of over a minute parts.
struct Cluster {
  Span time;
  uint64_t spans = 0;
  bool marked = false;  // It has a stage or a step.
};

// A bucket of no spans stands for a stage or a step.
std::vector<Cluster> FindClusters(std::vector<Bucket> buckets) {
  std::ranges::sort(buckets, {}, &Bucket::start);
  std::vector<Cluster> clusters;
  for (const Bucket& bucket : buckets) {
    if (clusters.empty() || bucket.start - clusters.back().time.end > kMinute) {
      clusters.push_back({{bucket.start, bucket.end}});
    }
    Cluster& cluster = clusters.back();
    cluster.time.end = std::max(cluster.time.end, bucket.end);
    cluster.spans += bucket.spans;
    cluster.marked |= bucket.spans == 0;
  }
  return clusters;
}

// Widens `body` to hold `other`, unless that takes over `least` and is out of all proportion.
bool Absorb(Span& body, const Span& other, int64_t least) {
  const int64_t reach = std::max(body.start - other.start, other.end - body.end);
  if (reach > least && reach / kStrayRatio > body.end - body.start) return false;
  body = {std::min(body.start, other.start), std::max(body.end, other.end)};
  return true;
}

// The time of all clusters of over `few` spans, or of the largest, and of those near them.
Span FindBody(const std::vector<Cluster>& clusters, uint64_t few) {
  auto first = std::ranges::max_element(clusters, {}, &Cluster::spans);
  auto last = first;
  for (auto cluster = clusters.begin(); cluster != clusters.end(); ++cluster) {
    if (cluster->spans <= few) continue;
    first = std::min(first, cluster);
    last = std::max(last, cluster);
  }
  Span body = {first->time.start, last->time.end};
  const auto absorb = [&body](const Cluster& cluster) {
    const int64_t length = cluster.time.end - cluster.time.start;
    return Absorb(body, cluster.time, length + (cluster.marked ? kHour : kMinute));
  };
  while (true) {
    if (first != clusters.begin() && absorb(first[-1])) {
      --first;
    } else if (last + 1 != clusters.end() && absorb(last[1])) {
      ++last;
    } else {
      return body;
    }
  }
}

}  // namespace

void StrayFinder::Open(int64_t start, int64_t end) {
  buckets_.push_back({start, end, 1});
  // A long span stays alone, since it would otherwise hide where the others are.
  const bool alone = end - start > kReach;
  earliest_ = alone ? INT64_MAX : start - kReach;
  latest_ = alone ? INT64_MIN : end + kReach;
}

std::optional<StrayFinder::Strays> StrayFinder::Find(const Spans& marks) const {
  std::vector<Bucket> placed;
  Spans overlong;  // Either end of one of these may be the stray.
  uint64_t spans = 0;
  for (const Bucket& bucket : buckets_) {
    spans += bucket.spans;
    if (bucket.spans == 1 && bucket.end - bucket.start > kHour) {
      overlong.push_back({bucket.start, bucket.end});
    } else {
      placed.push_back(bucket);
    }
  }
  for (const Span& mark : marks) placed.push_back({mark.start, mark.end, 0});
  if (placed.empty()) return std::nullopt;
  const uint64_t few = std::max<uint64_t>(1, spans / kStrayRatio);
  Span body = FindBody(FindClusters(std::move(placed)), few);
  Sort(overlong);
  for (const Span& span : overlong) Absorb(body, span, kHour);

  uint64_t strays = 0;
  for (const Bucket& bucket : buckets_) {
    if (!body.Holds({bucket.start, bucket.end})) strays += bucket.spans;
  }
  if (strays == 0 || strays > few || 2 * strays >= spans) return std::nullopt;
  return Strays{body, strays};
}

}  // namespace coord::trace
