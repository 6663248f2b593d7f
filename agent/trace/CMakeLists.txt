coord_program(coord-trace SOURCES main.cc DEPS common_trace deps::zlib proto_trace_service)
