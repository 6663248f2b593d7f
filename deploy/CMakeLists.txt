# What is installed beside the programs, and the packages.
install(FILES systemd/coord-agent.service systemd/coordd.service DESTINATION lib/systemd/system)
install(FILES systemd/agent.conf systemd/coordd.conf DESTINATION share/coord)
install(PROGRAMS packaging/setup DESTINATION share/coord)
install(FILES ../LICENSE DESTINATION share/doc/coord RENAME copyright)
install(FILES ../README.md DESTINATION share/doc/coord)
install(DIRECTORY ../docs ../examples DESTINATION share/doc/coord PATTERN __pycache__ EXCLUDE)

set(scripts ${PROJECT_SOURCE_DIR}/coordctl/completion)
install(FILES ${scripts}/coordctl.bash DESTINATION share/bash-completion/completions)
install(FILES ${scripts}/coordctl.fish DESTINATION share/fish/vendor_completions.d)
# Debian's zsh looks in the second under /usr, and in the first under /usr/local.
install(FILES ${scripts}/_coordctl DESTINATION share/zsh/site-functions)
install(FILES ${scripts}/_coordctl DESTINATION share/zsh/vendor-completions)

if(CMAKE_CROSSCOMPILING AND NOT CMAKE_CROSSCOMPILING_EMULATOR)
  message(STATUS "No man pages: the programs write them, so set CMAKE_CROSSCOMPILING_EMULATOR")
else()
  add_custom_command(
    OUTPUT man1/coordctl.1
    COMMAND ${CMAKE_COMMAND} "-DEMULATOR=${CMAKE_CROSSCOMPILING_EMULATOR}"
            -DBIN=${CMAKE_RUNTIME_OUTPUT_DIRECTORY} -P ${CMAKE_CURRENT_SOURCE_DIR}/packaging/man.cmake
    DEPENDS coord-agent coordctl coordd packaging/man.cmake
    VERBATIM)
  add_custom_target(man ALL DEPENDS man1/coordctl.1)
  install(DIRECTORY ${CMAKE_CURRENT_BINARY_DIR}/man1 DESTINATION share/man)
endif()

set(CPACK_PACKAGE_CONTACT "The coord project")
set(CPACK_PACKAGE_DESCRIPTION_SUMMARY "Launcher and fault finder for distributed training")
set(CPACK_PACKAGE_DESCRIPTION "A coordinator, a node agent and a command line that run training
jobs on NVIDIA and Ascend clusters, and find the card or link that broke one.")
set(CPACK_STRIP_FILES ON)
if(COORD_BUNDLE)
  configure_file(packaging/bundle.cmake.in bundle.cmake @ONLY)
  install(SCRIPT ${CMAKE_CURRENT_BINARY_DIR}/bundle.cmake)
  set(CPACK_GENERATOR TGZ)
  set(CPACK_PACKAGE_FILE_NAME coord-${PROJECT_VERSION}-linux-${CMAKE_SYSTEM_PROCESSOR})
else()
  set(CPACK_GENERATOR DEB)
  set(CPACK_DEBIAN_FILE_NAME DEB-DEFAULT)
  set(CPACK_DEBIAN_PACKAGE_SECTION admin)
  set(CPACK_DEBIAN_PACKAGE_SHLIBDEPS ON)
  set(CPACK_DEBIAN_PACKAGE_DEPENDS "init-system-helpers, passwd")
  set(CPACK_DEBIAN_PACKAGE_CONTROL_EXTRA postinst postrm prerm)
  list(TRANSFORM CPACK_DEBIAN_PACKAGE_CONTROL_EXTRA
       PREPEND ${CMAKE_CURRENT_SOURCE_DIR}/packaging/debian/)
  set(CPACK_DEBIAN_PACKAGE_CONTROL_STRICT_PERMISSION ON)
endif()
include(CPack)
