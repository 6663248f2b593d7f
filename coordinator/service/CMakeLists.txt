coord_library(coordinator_service
  SOURCES coordinator.cc gatekeeper.cc health_service.cc records.cc trace_readers.cc
  DEPS coordinator_access coordinator_supervision proto_health proto_records_service
       proto_trace_service)
