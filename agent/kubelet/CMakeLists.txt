coord_library(agent_kubelet
  SOURCES pod_cards.cc
  DEPS common_grpc common_monitoring proto_hardware proto_pod_resources)
