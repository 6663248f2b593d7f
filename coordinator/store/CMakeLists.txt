coord_library(coordinator_store
  SOURCES database.cc store.cc
  DEPS common_os coordinator_job deps::sqlite)
