coord_library(agent_tethered
  SOURCES clean_exit.cc tethered_agent.cc way_back.cc
  DEPS agent_discovery agent_node common_flags common_grpc proto_invitation)
