coord_library(common_grpc SOURCES clock_watch.cc transport.cc DEPS common_rpc deps::grpc)
