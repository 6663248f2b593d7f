coord_library(coordctl_traces
  SOURCES job_timeline.cc survey.cc
  DEPS common_trace coordctl_session proto_trace_service)
