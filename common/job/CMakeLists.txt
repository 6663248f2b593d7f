coord_library(common_job
  SOURCES environment.cc environment_rules.cc failure_text.cc hccl.cc inherit.cc
  DEPS common_text proto_job)
