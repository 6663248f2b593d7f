coord_library(common_job SOURCES environment.cc DEPS proto_task)
