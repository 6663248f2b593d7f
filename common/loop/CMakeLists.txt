coord_library(common_loop SOURCES clock_watch.cc event_loop.cc DEPS deps::event)
