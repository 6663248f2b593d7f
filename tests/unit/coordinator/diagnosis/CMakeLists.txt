coord_test(diagnosis_test SOURCES planner_test.cc DEPS coordinator_diagnosis)

add_executable(check_simulator simulator.cc)
target_link_libraries(check_simulator PRIVATE coordinator_diagnosis)
set_target_properties(check_simulator PROPERTIES RUNTIME_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/bench)
add_test(NAME check_simulator COMMAND check_simulator 400)
