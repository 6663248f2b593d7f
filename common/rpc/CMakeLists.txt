coord_library(common_rpc
  SOURCES call.cc in_process.cc router.cc socket_call.cc
  DEPS common_loop common_tls)
