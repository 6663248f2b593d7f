# Defines the library proto_NAME from ${folder}/NAME.proto, which imports the files named after it.
function(coord_proto name)
  set(generated ${CMAKE_CURRENT_BINARY_DIR}/${folder}/${name}.pb)
  add_custom_command(
    OUTPUT ${generated}.cc ${generated}.h
    COMMAND ${PROTOC} -I . --cpp_out ${CMAKE_CURRENT_BINARY_DIR} ${folder}/${name}.proto
    DEPENDS ${folder}/${name}.proto
    WORKING_DIRECTORY ${CMAKE_CURRENT_SOURCE_DIR})
  list(TRANSFORM ARGN PREPEND proto_ OUTPUT_VARIABLE imports)
  coord_library(proto_${name} SOURCES ${generated}.cc DEPS ${imports} deps::protobuf)
  target_include_directories(proto_${name} SYSTEM PUBLIC ${CMAKE_CURRENT_BINARY_DIR})
  target_compile_options(proto_${name} PRIVATE -w)
endfunction()

# Other projects' protocols.
set(folder foreign)
coord_proto(grpc_health)
coord_proto(grpc_reflection)
coord_proto(pod_resources)

set(folder coord/v1)
coord_proto(hardware)
coord_proto(task)
coord_proto(executor task)
coord_proto(job hardware task)
coord_proto(health hardware node)
coord_proto(invitation)
coord_proto(node)
coord_proto(probe)
coord_proto(rank_table)
coord_proto(access_service)
coord_proto(agent_service hardware node task)
coord_proto(cluster_service job node task)
coord_proto(check cluster_service hardware probe)
coord_proto(timeline)
coord_proto(trace_service timeline)
coord_proto(wireup task)
coord_proto(records_service)
