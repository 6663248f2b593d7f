coord_library(common_trace
  SOURCES analysis.cc files.cc json_event.cc json_reader.cc markers.cc passes.cc processes.cc
          recording.cc reduce.cc sqlite_reader.cc strays.cc timeline.cc
  DEPS common_os common_text deps::rapidjson deps::re2 deps::sqlite deps::zlib proto_timeline)
