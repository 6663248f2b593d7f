coord_library(common_job
  SOURCES environment.cc environment_rules.cc gzip.cc hccl.cc
  DEPS common_text proto_task)
