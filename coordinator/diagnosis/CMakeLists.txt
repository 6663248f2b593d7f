coord_library(coordinator_diagnosis
  SOURCES crossing.cc layout.cc pairing.cc planner.cc tier.cc
  DEPS proto_check)
