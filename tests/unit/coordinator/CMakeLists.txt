coord_test(placement_test SOURCES placement_test.cc DEPS agent_discovery coordinator_placement)
coord_test(job_test SOURCES job_test.cc DEPS coordinator_store)
coord_test(mpi_test SOURCES mpi_test.cc DEPS coordinator_service)
coord_test(node_clock_test SOURCES node_clock_test.cc DEPS coordinator_service)
