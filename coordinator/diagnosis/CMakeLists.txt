coord_library(coordinator_diagnosis
  SOURCES crossing.cc layout.cc pairing.cc planner.cc standings.cc tier.cc
  DEPS proto_check)
