coord_library(agent_discovery
  SOURCES discovery.cc driver_monitor.cc installed.cc protocol.cc saved_output.cc
          visible_devices.cc worker_process.cc
  DEPS agent_health common_flags common_hardware common_os)

add_subdirectory(worker)
