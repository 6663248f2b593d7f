file(READ coordctl.bash bash)
file(READ coordctl.fish fish)
file(READ _coordctl zsh)
set_property(DIRECTORY APPEND PROPERTY CMAKE_CONFIGURE_DEPENDS coordctl.bash coordctl.fish _coordctl)
configure_file(scripts.h.in scripts.h @ONLY)

coord_library(coordctl_completion SOURCES completion.cc DEPS common_flags)
target_include_directories(coordctl_completion PRIVATE ${CMAKE_CURRENT_BINARY_DIR})
