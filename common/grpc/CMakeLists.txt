coord_library(common_grpc
  SOURCES lean_openssl.cc steady_waits.cc transport.cc
  DEPS common_rpc deps::grpc)
target_link_options(common_grpc INTERFACE LINKER:--wrap=syscall,--undefined=__wrap_syscall)
