coord_library(common_probe
  SOURCES arguments.cc findings.cc nccl_tests.cc sweep.cc transcript.cc
  DEPS common_flags common_hardware common_time proto_check proto_probe proto_task)
