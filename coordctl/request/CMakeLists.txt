coord_library(coordctl_request
  SOURCES hccl_options.cc hosts.cc job_options.cc upload.cc
  DEPS common_flags common_hardware common_job common_os common_probe common_ranktable
       common_time coordctl_jobfile proto_cluster_service)
