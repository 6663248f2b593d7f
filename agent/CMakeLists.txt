add_subdirectory(discovery)
add_subdirectory(executor)
add_subdirectory(node)
add_subdirectory(pmi)
add_subdirectory(probe)
add_subdirectory(spool)
add_subdirectory(tethered)

coord_program(coord-agent SOURCES main.cc DEPS agent_discovery agent_node agent_tethered)
