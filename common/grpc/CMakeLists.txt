coord_library(common_grpc
  SOURCES client.cc completions.cc lean_openssl.cc server.cc steady_waits.cc
  DEPS common_rpc deps::grpc deps::openssl)
target_link_options(common_grpc INTERFACE
  LINKER:--wrap=syscall,--undefined=__wrap_syscall
  LINKER:--wrap=SSL_new,--undefined=__wrap_SSL_new)
