#pragma once

#include <functional>
#include <utility>
#include <vector>

#include "common/loop/event_loop.h"
#include "coordinator/store/store.h"

namespace coord {

// Stores the changes of one turn of the loop together, for those that come by the thousand. The
// slower the disk, the more of them share a sync. If one fails, all do.
class GroupCommit {
 public:
  struct Change {
    std::function<absl::Status()> write;
    std::function<void(const absl::Status&)> done;
  };

  GroupCommit(EventLoop& loop, Store& store) : store_(store), timer_(loop, [this] { Commit(); }) {}

  void Add(Change change) {
    if (changes_.empty()) timer_.Start(absl::ZeroDuration());
    changes_.push_back(std::move(change));
  }

 private:
  void Commit() {
    const std::vector<Change> changes = std::exchange(changes_, {});
    const absl::Status status = store_.Transaction([&]() -> absl::Status {
      for (const Change& change : changes) RETURN_IF_ERROR(change.write());
      return absl::OkStatus();
    });
    for (const Change& change : changes) change.done(status);
  }

  Store& store_;
  std::vector<Change> changes_;
  Timer timer_;
};

}  // namespace coord
