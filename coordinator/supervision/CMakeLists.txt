coord_library(coordinator_supervision
  SOURCES follower.cc job_table.cc notification.cc replacement.cc supervisor.cc
  DEPS coordinator_checks)
