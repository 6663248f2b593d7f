add_subdirectory(access)
add_subdirectory(checks)
add_subdirectory(contracts)
add_subdirectory(diagnosis)
add_subdirectory(fleet)
add_subdirectory(job)
add_subdirectory(kubernetes)
add_subdirectory(monitoring)
add_subdirectory(placement)
add_subdirectory(run)
add_subdirectory(service)
add_subdirectory(store)
add_subdirectory(supervision)

coord_program(coordd
  SOURCES main.cc own_certificates.cc state_directory.cc
  DEPS common_flags common_grpc coordinator_kubernetes coordinator_monitoring coordinator_service)
