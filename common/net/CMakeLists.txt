coord_library(common_net SOURCES address.cc DEPS common_text proto_node)
