coord_library(agent_tethered
  SOURCES card_claims.cc clean_exit.cc tethered_agent.cc way_back.cc
  DEPS agent_discovery agent_node common_flags common_grpc proto_invitation)
