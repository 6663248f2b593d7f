# Stand-ins for vendors' libraries and tools. See README.md.
add_compile_options(-O0)
include_directories(${PROJECT_SOURCE_DIR})
set(fakes ${PROJECT_BINARY_DIR}/fakes)

add_library(fake_host OBJECT fake_host.cc)
set_target_properties(fake_host PROPERTIES POSITION_INDEPENDENT_CODE ON)

add_library(fake_nvml SHARED fake_nvml.cc)
set_target_properties(fake_nvml PROPERTIES
  OUTPUT_NAME nvidia-ml SUFFIX .so.1 LIBRARY_OUTPUT_DIRECTORY ${fakes}/nvidia)

add_library(fake_dcmi SHARED fake_dcmi.cc)
set_target_properties(fake_dcmi PROPERTIES
  OUTPUT_NAME dcmi LIBRARY_OUTPUT_DIRECTORY ${fakes}/ascend)

add_executable(fake_npu_smi fake_npu_smi.cc)
set_target_properties(fake_npu_smi PROPERTIES
  OUTPUT_NAME npu-smi RUNTIME_OUTPUT_DIRECTORY ${fakes}/ascend-tools)
add_custom_command(TARGET fake_npu_smi POST_BUILD
  COMMAND ${CMAKE_COMMAND} -E create_symlink npu-smi ${fakes}/ascend-tools/hccn_tool)

add_custom_target(fakes)
foreach(fake fake_nvml fake_dcmi fake_npu_smi)
  target_link_libraries(${fake} PRIVATE fake_host)
  add_dependencies(fakes ${fake})
endforeach()

add_library(fake_fabric OBJECT fake_fabric.cc)
set_target_properties(fake_fabric PROPERTIES POSITION_INDEPENDENT_CODE ON)
file(CONFIGURE OUTPUT empty.cc CONTENT "")

# A runtime and its collective library have one state, so the first holds the functions of both, and
# the second only depends on it.
function(fake_collectives name directory runtime collectives)
  add_library(${name}_runtime SHARED ${name}.cc)
  target_link_libraries(${name}_runtime PRIVATE fake_fabric fake_host)
  add_library(${name} SHARED ${CMAKE_CURRENT_BINARY_DIR}/empty.cc)
  target_link_libraries(${name} PRIVATE -Wl,--no-as-needed ${name}_runtime)
  set_target_properties(${name}_runtime PROPERTIES OUTPUT_NAME ${runtime})
  set_target_properties(${name} PROPERTIES OUTPUT_NAME ${collectives})
  set_target_properties(${name} ${name}_runtime PROPERTIES
    PREFIX "" SUFFIX "" LIBRARY_OUTPUT_DIRECTORY ${fakes}/${directory})
  add_dependencies(fakes ${name})
endfunction()
fake_collectives(fake_nccl nvidia libcuda.so.1 libnccl.so.2)
fake_collectives(fake_hccl ascend libascendcl.so libhccl.so)

add_library(shifted_clock SHARED shifted_clock.cc)
set_target_properties(shifted_clock PROPERTIES LIBRARY_OUTPUT_DIRECTORY ${fakes})
add_dependencies(fakes shifted_clock)
