coord_library(coordinator_fleet
  SOURCES exclusion_ledger.cc exclusion_rules.cc exclusions.cc fleet.cc intake.cc node_clock.cc
          output_relay.cc pacer.cc room.cc
  DEPS common_log common_rpc coordinator_placement coordinator_store proto_agent_service
       proto_health)
