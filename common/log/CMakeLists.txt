coord_library(common_log SOURCES log.cc DEPS common_text)
# Debian ships spdlog and fmt only as shared libraries, so they are compiled into this one file.
target_compile_definitions(common_log PRIVATE FMT_HEADER_ONLY)
