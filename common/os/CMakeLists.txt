coord_library(common_os SOURCES file.cc host.cc process.cc DEPS common_status)
