coord_library(coordinator_store
  SOURCES database.cc schema.cc store.cc
  DEPS common_os coordinator_job deps::sqlite)
