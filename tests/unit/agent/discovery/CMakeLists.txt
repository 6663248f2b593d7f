coord_test(discovery_test SOURCES live_test.cc saved_output_test.cc DEPS agent_discovery)
target_compile_definitions(discovery_test PRIVATE COORD_BINARY_DIR="${PROJECT_BINARY_DIR}")
add_dependencies(discovery_test coord-discover fakes)
