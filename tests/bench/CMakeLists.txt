find_package(benchmark REQUIRED)

add_executable(placement_benchmark placement_benchmark.cc)
target_link_libraries(placement_benchmark PRIVATE benchmark::benchmark_main coordinator_placement)
set_target_properties(placement_benchmark PROPERTIES RUNTIME_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/bench)

add_executable(load_generator load/host.cc load/main.cc)
target_link_libraries(load_generator
  PRIVATE common_grpc common_ranktable proto_agent_service proto_wireup)
set_target_properties(load_generator PROPERTIES RUNTIME_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/bench)

add_executable(report_benchmark report_benchmark.cc)
target_link_libraries(report_benchmark PRIVATE benchmark::benchmark_main coordctl_report)
set_target_properties(report_benchmark PROPERTIES RUNTIME_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/bench)
