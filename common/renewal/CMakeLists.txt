coord_library(common_renewal
  SOURCES renewing_channel.cc
  DEPS common_rpc proto_access_service proto_agent_service)
