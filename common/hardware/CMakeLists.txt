coord_library(common_hardware
  SOURCES hccn.cc identity.cc lines.cc link_matrix.cc lscpu.cc merge.cc npu_smi.cc
          npu_smi_combine.cc npu_smi_info.cc paths.cc
  DEPS common_text deps::re2 proto_hardware)
