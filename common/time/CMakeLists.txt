coord_library(common_time SOURCES time.cc DEPS deps::protobuf)
