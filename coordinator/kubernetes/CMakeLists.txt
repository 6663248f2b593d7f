# Only coordd links this.
coord_library(coordinator_kubernetes
  SOURCES api_client.cc node_report.cc publisher.cc
  DEPS common_monitoring coordinator_service deps::evhttps)
