find_package(PkgConfig REQUIRED)
find_package(Threads REQUIRED)

# Parts of libc, and OpenSSL so that it gets the system's security updates.
set(always_shared atomic crypto dl m pthread rt ssl z)

# Defines deps::NAME from pkg-config modules. Debian's CMake packages offer only the shared
# libraries, and loading gRPC's fifty of them takes longer than a whole local launch.
function(coord_dependency name)
  pkg_check_modules(${name} REQUIRED QUIET ${ARGN})
  add_library(deps::${name} INTERFACE IMPORTED GLOBAL)
  target_include_directories(deps::${name} INTERFACE ${${name}_INCLUDE_DIRS})
  if(NOT COORD_STATIC)
    target_link_libraries(deps::${name} INTERFACE ${${name}_LINK_LIBRARIES} Threads::Threads)
    return()
  endif()
  set(libraries ${${name}_STATIC_LIBRARIES})
  list(REMOVE_DUPLICATES libraries)
  set(flags "")
  foreach(library IN LISTS libraries)
    if(library IN_LIST always_shared)
      string(APPEND flags ",-l${library}")
    else()
      string(APPEND flags ",-l:lib${library}.a")
    endif()
  endforeach()
  target_link_libraries(deps::${name} INTERFACE "-Wl,--start-group${flags},--end-group"
                                                Threads::Threads)
endfunction()

coord_dependency(absl absl_cleanup absl_flat_hash_map absl_flat_hash_set absl_random_random
                 absl_statusor absl_str_format absl_strings absl_time)
coord_dependency(event libevent_pthreads)
coord_dependency(evhttp libevent_extra libevent_pthreads)
coord_dependency(evhttps libevent_openssl libevent_extra libevent_pthreads openssl)
coord_dependency(grpc grpc++)
coord_dependency(openssl libssl libcrypto)
coord_dependency(protobuf protobuf)
coord_dependency(rapidjson RapidJSON)
coord_dependency(re2 re2)
coord_dependency(sqlite sqlite3)
coord_dependency(yaml yaml-cpp)
coord_dependency(zlib zlib)

find_program(PROTOC protoc REQUIRED)
