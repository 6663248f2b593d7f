#include "common/job/failure_text.h"

#include "absl/strings/str_cat.h"
#include "absl/strings/str_replace.h"
#include "absl/strings/strip.h"

namespace coord {

std::string DescribeActivity(const v1::Activity& activity) {
  return absl::StrCat(activity.state(), activity.waits_in().empty() ? "" : " in ",
                      activity.waits_in());
}

std::string DescribeCause(const v1::Cause& cause) {
  std::string text = cause.summary();
  if (!cause.last_words().empty()) {
    absl::StrAppend(
        &text, ". Its last error output:",
        absl::StrReplaceAll(absl::StrCat("\n", absl::StripSuffix(cause.last_words(), "\n")),
                            {{"\n", "\n    "}}));
  }
  if (cause.evidence().empty()) return text;
  text += cause.blame() == v1::BLAME_HARDWARE  ? "\n  The hardware is to blame:"
          : cause.blame() == v1::BLAME_PROGRAM ? "\n  The program is to blame:"
                                               : "\n  It is not known what is to blame:";
  for (const std::string& line : cause.evidence()) absl::StrAppend(&text, "\n    ", line);
  return text;
}

std::string DescribeFailedAttempt(const v1::Job& job, uint32_t attempt) {
  return absl::StrCat("attempt ", attempt, " of job ", job.id(),
                      " failed: ", DescribeCause(job.failed_attempts(attempt).cause()));
}

}  // namespace coord
