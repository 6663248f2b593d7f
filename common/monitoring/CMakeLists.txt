coord_library(common_monitoring
  SOURCES endpoint.cc metrics.cc
  DEPS common_flags common_log common_loop common_net common_os deps::evhttp)
