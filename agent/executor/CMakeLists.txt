coord_library(agent_executor
  SOURCES activity.cc descendants.cc enclosure.cc error_tail.cc executor.cc limits.cc
          node_environment.cc pmi_process.cc preparation.cc privilege.cc rank_output.cc
          rank_process.cc scratch.cc
  DEPS agent_spool common_job common_loop common_ranktable common_text proto_executor proto_wireup)
coord_program(coord-executor SOURCES main.cc DEPS agent_executor common_flags)
