coord_library(common_ranktable
  SOURCES build.cc json.cc packing.cc problems.cc read.cc rules.cc
  DEPS common_job common_net deps::rapidjson proto_hardware)
