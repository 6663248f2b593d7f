coord_library(coordctl_session
  SOURCES job_watcher.cc local_host.cc session.cc tether.cc
  DEPS agent_discovery agent_node common_flags common_grpc coordctl_output coordinator_service)
