coord_library(common_ranktable
  SOURCES build.cc gzip.cc json.cc packing.cc problems.cc read.cc rules.cc
  DEPS common_net deps::rapidjson proto_hardware)
