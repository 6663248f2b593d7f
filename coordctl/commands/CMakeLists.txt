coord_library(coordctl_commands
  SOURCES access.cc bench.cc check.cc test_options.cc
          drain.cc health.cc
          backup.cc events.cc
          completion.cc
          command.cc describe.cc foreign.cc jobs.cc launch.cc logs.cc nodes.cc
          output_options.cc ranktable.cc remote_options.cc status.cc stop.cc timeline.cc
          topo.cc version.cc wait.cc
  DEPS coordctl_completion
       common_hardware common_trace coordctl_report coordctl_request coordctl_session
       coordctl_traces coordinator_placement common_health proto_health proto_rank_table)
