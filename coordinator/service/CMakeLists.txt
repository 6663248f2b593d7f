coord_library(coordinator_service
  SOURCES admission.cc coordinator.cc fence_hub.cc fleet.cc follower.cc job_table.cc
  DEPS common_log common_rpc coordinator_contracts coordinator_placement coordinator_store
       proto_cluster_service proto_wireup)
