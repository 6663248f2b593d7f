#pragma once

#include <set>
#include <string>
#include <vector>

#include "common/flags/flags.h"
#include "coord/v1/cluster_service.pb.h"
#include "coordctl/jobfile/job_file.h"
#include "coordctl/request/hccl_options.h"

namespace coord::cli {

// What a user has said about a job, from which its launch request is made.
class JobOptions {
 public:
  // Adds the flags that describe a job, and the command after them.
  void Declare(Flags& flags);
  // Instead, for a test of the hardware: only the hosts and the flags with these `keys`, and no
  // command. -f takes the environment from a file with `job_keys`.
  void DeclareForTest(Flags& flags, const std::set<std::string>& keys,
                      std::vector<std::string> job_keys);

  // `environment` is the caller's, as "NAME=value" strings.
  absl::StatusOr<v1::LaunchRequest> MakeRequest(const std::vector<std::string>& environment,
                                                bool stays_on_this_host) const;

 private:
  void DeclareSize(Flags& flags);
  void DeclareNodeFilters(Flags& flags);
  void DeclareCards(Flags& flags);
  void DeclareProgram(Flags& flags);
  void DeclareRecovery(Flags& flags);

  JobFile job_file_;
  v1::JobSpec spec_;
  HcclOptions hccl_;
  std::map<std::string, std::string> labels_;
  std::vector<std::string> command_;
  std::string directory_;
  std::string upload_;
  std::string on_failure_;
  bool no_inherit_ = false;
  google::protobuf::RepeatedPtrField<v1::Variable> explicit_;
};

}  // namespace coord::cli
