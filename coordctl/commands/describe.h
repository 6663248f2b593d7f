// Jobs and plans in words.
#pragma once

#include <string>
#include <vector>

#include "absl/strings/string_view.h"
#include "coord/v1/job.pb.h"

namespace coord::cli {

// "timed out" from "JOB_STATE_TIMED_OUT" and "JOB_STATE_".
std::string EnumWords(absl::string_view name, absl::string_view prefix);
std::string StateWords(const v1::Job& job);

// For how long it has run, or ran.
std::string RunTime(const v1::Job& job);
std::string LocalTime(const google::protobuf::Timestamp& time);

// What to tell someone who waited for the job: its notes and then, last, why it did not succeed.
std::vector<std::string> Epilogue(const v1::Job& job);

// A table of where each rank runs and, if it has started, how it fares; then the plan's notes.
std::string DescribeRanks(const v1::Job& job);

// Its setup scripts and environment rules under a heading; empty if it has none.
std::string DescribeNodeSteps(const v1::Job& job);

std::string DescribeVariables(
    const google::protobuf::RepeatedPtrField<v1::ShownVariable>& variables);

}  // namespace coord::cli
