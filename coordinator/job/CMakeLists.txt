coord_library(coordinator_job
  SOURCES attempts.cc blame.cc cause.cc job_machine.cc mpi_progress.cc stall.cc
  DEPS common_job common_text common_time proto_agent_service proto_job)
