add_library(hide_grpc OBJECT hide_grpc.cc)
if(COORD_SANITIZE STREQUAL "thread")
  foreach(program coordd coord-agent coordctl)
    target_link_libraries(${program} PRIVATE hide_grpc)
    target_link_options(${program} PRIVATE LINKER:--wrap=pthread_create LINKER:--wrap=sendmsg
      LINKER:--wrap=_ZN4grpc15CompletionQueue17AsyncNextInternalEPPvPb12gpr_timespec)
  endforeach()
  # ThreadSanitizer takes every clone() for a fork, and unlocks twice when the memory is shared. It
  # does not intercept the function's other name.
  set_source_files_properties(${PROJECT_SOURCE_DIR}/agent/executor/rank_process.cc
    TARGET_DIRECTORY agent_executor PROPERTIES COMPILE_DEFINITIONS clone=__clone)
endif()
