coord_library(agent_spool
  SOURCES cgroup.cc fence_socket.cc output_log.cc retention.cc status_journal.cc
  DEPS common_text common_os proto_task)
