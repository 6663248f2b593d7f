coord_library(coordctl_jobfile
  SOURCES document.cc environment_section.cc job_file.cc schema.cc templates.cc
  DEPS common_flags common_job common_os common_text deps::yaml)
