coord_program(coord-probe
  SOURCES driver.cc gloo_backend.cc hccl_backend.cc main.cc nccl_backend.cc rendezvous.cc
          watchdog.cc
  DEPS common_os common_probe ${CMAKE_DL_LIBS})

find_library(GLOO gloo)
if(NOT GLOO)
  message(STATUS "Gloo was not found, so collective tests will run only on cards")
  return()
endif()
add_library(coord-probe-gloo MODULE gloo_group.cc)
target_include_directories(coord-probe-gloo PRIVATE ${PROJECT_SOURCE_DIR})
target_link_libraries(coord-probe-gloo PRIVATE ${GLOO})
# It catches Gloo's exceptions, so the two must share a C++ runtime.
get_target_property(options coord-probe-gloo LINK_OPTIONS)
list(FILTER options EXCLUDE REGEX "^-static-")
set_target_properties(coord-probe-gloo PROPERTIES
  LINK_OPTIONS "${options}" PREFIX "" LIBRARY_OUTPUT_DIRECTORY ${CMAKE_RUNTIME_OUTPUT_DIRECTORY})
add_dependencies(coord-probe coord-probe-gloo)
install(TARGETS coord-probe-gloo DESTINATION ${CMAKE_INSTALL_BINDIR})
