coord_library(coordinator_contracts
  SOURCES devices.cc task_builder.cc torch.cc
  DEPS common_job common_text common_time proto_job)
