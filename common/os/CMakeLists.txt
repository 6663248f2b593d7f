coord_library(common_os SOURCES file.cc host.cc process.cc unix_socket.cc DEPS common_status)
