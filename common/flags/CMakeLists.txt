coord_library(common_flags SOURCES flags.cc man_page.cc values.cc DEPS common_text)
target_compile_definitions(common_flags PUBLIC COORD_VERSION="${PROJECT_VERSION}")
