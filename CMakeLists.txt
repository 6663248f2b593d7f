cmake_minimum_required(VERSION 3.25)
project(coord VERSION 0.1.0 LANGUAGES CXX)

option(COORD_STATIC "Link gRPC and the other C++ libraries statically, for fast start-up" ON)
option(COORD_WERROR "Treat warnings as errors" OFF)
option(COORD_TESTS "Build the unit tests and the stand-in libraries" OFF)
set(COORD_SANITIZE "" CACHE STRING "Value for -fsanitize=, such as address,undefined")

include(cmake/toolchain.cmake)
include(cmake/dependencies.cmake)
include(cmake/targets.cmake)

add_subdirectory(proto)
add_subdirectory(common)
add_subdirectory(agent)
add_subdirectory(coordinator)
add_subdirectory(coordctl)

if(COORD_TESTS)
  enable_testing()
  add_subdirectory(tests/bench)
  add_subdirectory(tests/fakes)
  add_subdirectory(tests/unit)
endif()
