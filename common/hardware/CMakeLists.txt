coord_library(common_hardware
  SOURCES hccn.cc lines.cc
  DEPS common_text deps::re2 proto_hardware)
