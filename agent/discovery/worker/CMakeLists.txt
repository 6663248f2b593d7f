# hwloc finds its plug-ins at run time, so it is linked as a shared library, and only here.
pkg_check_modules(hwloc REQUIRED QUIET IMPORTED_TARGET hwloc>=2.5)

coord_program(coord-discover
  SOURCES dcmi_driver.cc driver.cc hwloc_host.cc main.cc npu_smi_driver.cc nvml_driver.cc
  DEPS common_flags common_net agent_discovery PkgConfig::hwloc ${CMAKE_DL_LIBS})
