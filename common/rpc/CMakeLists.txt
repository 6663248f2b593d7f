coord_library(common_rpc
  SOURCES allowance.cc call.cc in_process.cc router.cc socket_call.cc
  DEPS common_loop common_tls deps::protobuf)
