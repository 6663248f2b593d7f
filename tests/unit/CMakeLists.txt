find_package(GTest REQUIRED)
find_package(rapidcheck REQUIRED)

coord_library(test_support
  SOURCES support/support.cc
  DEPS common_os deps::protobuf GTest::gmock_main rapidcheck)
target_compile_definitions(test_support PRIVATE COORD_SOURCE_DIR="${PROJECT_SOURCE_DIR}")

# Tests are compiled without optimisation: they run for less time than that would take.
function(coord_test name)
  cmake_parse_arguments(PARSE_ARGV 1 arg "" "" "SOURCES;DEPS")
  add_executable(${name} ${arg_SOURCES})
  target_compile_options(${name} PRIVATE -O0)
  target_link_libraries(${name} PRIVATE ${arg_DEPS} test_support)
  set_target_properties(${name} PROPERTIES RUNTIME_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/unit)
  add_test(NAME ${name} COMMAND ${name})
  set_tests_properties(${name} PROPERTIES ENVIRONMENT "RC_PARAMS=seed=1" TIMEOUT 300)
endfunction()

add_subdirectory(agent/discovery)
add_subdirectory(agent/executor)
add_subdirectory(agent/spool)
add_subdirectory(common/flags)
add_subdirectory(common/hardware)
add_subdirectory(common/probe)
add_subdirectory(common/ranktable)
add_subdirectory(common/rpc)
add_subdirectory(common/text)
add_subdirectory(coordctl/jobfile)
add_subdirectory(coordctl/migrate)
add_subdirectory(coordctl/output)
add_subdirectory(coordctl/report)
add_subdirectory(coordctl/traces)
add_subdirectory(coordinator)
