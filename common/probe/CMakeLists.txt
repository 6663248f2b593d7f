coord_library(common_probe
  SOURCES arguments.cc nccl_tests.cc sweep.cc transcript.cc
  DEPS common_flags common_hardware common_time proto_probe proto_task)
