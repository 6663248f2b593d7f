coord_library(agent_health
  SOURCES conditions.cc host_health.cc log_follower.cc
  DEPS common_health)
