coord_library(common_os SOURCES file.cc process.cc DEPS common_status)
