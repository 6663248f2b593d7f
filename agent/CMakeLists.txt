add_subdirectory(discovery)
add_subdirectory(executor)
add_subdirectory(health)
add_subdirectory(kubelet)
add_subdirectory(node)
add_subdirectory(pmi)
add_subdirectory(probe)
add_subdirectory(spool)
add_subdirectory(tethered)
add_subdirectory(trace)

coord_program(coord-agent
  SOURCES agent_metrics.cc main.cc
  DEPS agent_discovery agent_kubelet agent_node agent_tethered)
