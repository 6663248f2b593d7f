coord_library(coordctl_session
  SOURCES embedded.cc job_watcher.cc remote_agents.cc session.cc starter.cc tether.cc
  DEPS agent_discovery agent_node common_flags common_grpc common_renewal coordctl_migrate coordctl_output
       coordinator_service proto_invitation)
