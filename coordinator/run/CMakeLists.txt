coord_library(coordinator_run
  SOURCES admission.cc errand.cc fence_hub.cc planning.cc run.cc
  DEPS coordinator_contracts coordinator_fleet proto_cluster_service proto_wireup)
