coord_library(common_loop SOURCES event_loop.cc DEPS deps::event)
