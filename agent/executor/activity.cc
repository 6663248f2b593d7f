#include "agent/executor/activity.h"

#include <deque>
#include <string>

#include "absl/strings/numbers.h"
#include "absl/strings/str_split.h"
#include "common/job/conventions.h"
#include "common/os/file.h"
#include "common/text/display.h"

namespace coord::executor {
namespace {

constexpr int kMostProcesses = 256;

// By the letter in /proc/PID/stat, from the least telling to the most.
constexpr absl::string_view kLetters = "SRDtT";
constexpr const char* kStates[] = {"sleeping", "running", kUninterruptible, kSuspended, kSuspended};

std::string ReadProc(pid_t pid, absl::string_view file) {
  return ReadFile(absl::StrCat("/proc/", pid, "/task/", pid, "/", file)).value_or("");
}

}  // namespace

v1::Activity ObserveActivity(pid_t rank) {
  pid_t telling = rank;
  size_t weight = 0;
  std::deque<pid_t> unseen = {rank};
  for (int seen = 0; seen < kMostProcesses && !unseen.empty(); ++seen, unseen.pop_front()) {
    const std::string stat = ReadProc(unseen.front(), "stat");
    // The name before it may hold anything, parentheses too.
    const size_t letter = stat.rfind(") ") + 2;
    if (letter >= stat.size()) continue;
    const size_t its_weight = kLetters.find(stat[letter]);
    if (its_weight != absl::string_view::npos && its_weight >= weight) {
      weight = its_weight;
      telling = unseen.front();
    }
    const std::string children = ReadProc(unseen.front(), "children");
    for (const absl::string_view word : absl::StrSplit(children, ' ')) {
      if (pid_t child = 0; absl::SimpleAtoi(word, &child)) unseen.push_back(child);
    }
  }
  v1::Activity activity;
  activity.set_state(kStates[weight]);
  const std::string function = ReadProc(telling, "wchan");
  if (function != "0" && activity.state() != kSuspended) activity.set_waits_in(Printable(function));
  return activity;
}

}  // namespace coord::executor
