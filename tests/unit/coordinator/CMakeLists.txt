coord_test(placement_test SOURCES placement_test.cc DEPS agent_discovery coordinator_placement)
coord_test(job_test SOURCES job_test.cc DEPS coordinator_store)
coord_test(mpi_test SOURCES mpi_test.cc DEPS coordinator_run)
coord_test(fleet_test SOURCES exclusions_test.cc fleet_test.cc intake_test.cc node_clock_test.cc
  DEPS coordinator_fleet)
coord_test(run_test SOURCES run_test.cc DEPS coordinator_run)
add_subdirectory(diagnosis)
