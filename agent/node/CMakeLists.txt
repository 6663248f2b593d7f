coord_library(agent_node
  SOURCES agent.cc card_claims.cc enrolment.cc fence_relay.cc hardware_view.cc network.cc
          output_holds.cc output_sender.cc port_pool.cc spare_executor.cc task_handle.cc
          task_table.cc
  DEPS agent_spool common_flags common_log common_renewal common_job proto_agent_service
       proto_executor proto_wireup)
