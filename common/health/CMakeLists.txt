coord_library(common_health
  SOURCES ascend.cc kernel_log.cc nvidia.cc saved_text.cc
  DEPS common_hardware common_os)
