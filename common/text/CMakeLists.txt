coord_library(common_text
  SOURCES display.cc host_list.cc host_names.cc index_list.cc table.cc
  DEPS common_status)
