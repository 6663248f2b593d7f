coord_library(common_status SOURCES status.cc)
