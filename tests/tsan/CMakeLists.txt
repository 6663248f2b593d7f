add_library(hide_grpc OBJECT hide_grpc.cc)
if(COORD_SANITIZE STREQUAL "thread")
  foreach(program coordd coord-agent coordctl)
    target_link_libraries(${program} PRIVATE hide_grpc)
    target_link_options(${program} PRIVATE LINKER:--wrap=pthread_create LINKER:--wrap=sendmsg
      LINKER:--wrap=_ZN4grpc15CompletionQueue17AsyncNextInternalEPPvPb12gpr_timespec)
  endforeach()
endif()
