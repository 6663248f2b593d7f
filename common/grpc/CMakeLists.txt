coord_library(common_grpc SOURCES transport.cc DEPS common_rpc deps::grpc)
