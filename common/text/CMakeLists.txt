coord_library(common_text
  SOURCES display.cc host_list.cc host_names.cc index_list.cc json.cc suggestion.cc table.cc
  DEPS common_status deps::rapidjson)
