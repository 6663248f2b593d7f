coord_library(common_job SOURCES environment.cc gzip.cc DEPS proto_task)
