coord_library(coordinator_access
  SOURCES ownership.cc registry.cc
  DEPS common_time common_tls coordinator_store proto_access_service)
