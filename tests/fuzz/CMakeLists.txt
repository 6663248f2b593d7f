# Only the "fuzz" preset can link it. Where a parser shares a library with much else, its own files
# are named, and what they call only from other functions than the parser is left out.
set(parsers agent/pmi/pmi1_server.cc common/probe/nccl_tests.cc common/probe/sweep.cc
            common/probe/transcript.cc common/flags/values.cc coordctl/request/hosts.cc)
list(TRANSFORM parsers PREPEND ${PROJECT_SOURCE_DIR}/)
if(NOT COORD_SANITIZE MATCHES fuzzer)
  set(parsers "")
endif()
add_executable(fuzz EXCLUDE_FROM_ALL fuzz.cc ${parsers})
target_compile_definitions(fuzz PRIVATE COORD_VERSION="${PROJECT_VERSION}")
target_link_libraries(fuzz PRIVATE common_health common_loop common_os common_ranktable
                                   common_time common_trace proto_job proto_probe)
target_link_options(fuzz PRIVATE -fsanitize=fuzzer LINKER:--unresolved-symbols=ignore-all)
