# Builds with what toolchain.sh has installed in the directory COORD_BUNDLE.
list(APPEND CMAKE_TRY_COMPILE_PLATFORM_VARIABLES COORD_BUNDLE)
cmake_path(GET COORD_BUNDLE FILENAME architecture)
set(triple ${architecture}-conda-linux-gnu)

set(CMAKE_CXX_COMPILER ${COORD_BUNDLE}/tools/bin/${triple}-g++)
if(NOT architecture STREQUAL CMAKE_HOST_SYSTEM_PROCESSOR)
  set(CMAKE_SYSTEM_NAME Linux)
  set(CMAKE_SYSTEM_PROCESSOR ${architecture})
  set(CMAKE_CROSSCOMPILING_EMULATOR
      ${COORD_BUNDLE}/qemu -L ${COORD_BUNDLE}/tools/${triple}/sysroot)
endif()

# Nothing may come from this host's own libraries.
set(CMAKE_FIND_ROOT_PATH ${COORD_BUNDLE}/static ${COORD_BUNDLE}/shared ${COORD_BUNDLE}/headers
                         ${COORD_BUNDLE}/tools/${triple}/sysroot)
set(CMAKE_FIND_ROOT_PATH_MODE_INCLUDE ONLY)
set(CMAKE_FIND_ROOT_PATH_MODE_LIBRARY ONLY)
set(CMAKE_FIND_ROOT_PATH_MODE_PACKAGE ONLY)
set(CMAKE_FIND_ROOT_PATH_MODE_PROGRAM NEVER)
set(CMAKE_CXX_STANDARD_INCLUDE_DIRECTORIES
    ${COORD_BUNDLE}/static/include ${COORD_BUNDLE}/shared/include ${COORD_BUNDLE}/headers/include)
set(ENV{PKG_CONFIG_PATH} "")
set(ENV{PKG_CONFIG_LIBDIR} "${COORD_BUNDLE}/static/lib/pkgconfig:\
${COORD_BUNDLE}/shared/lib/pkgconfig:${COORD_BUNDLE}/headers/lib/pkgconfig")
set(PKG_CONFIG_EXECUTABLE ${COORD_BUNDLE}/tools/bin/pkgconf CACHE FILEPATH "")
set(PROTOC ${COORD_BUNDLE}/tools/bin/protoc CACHE FILEPATH "")
set(COORD_STATIC OFF CACHE BOOL "")

# An RPATH, unlike a RUNPATH, wins over the LD_LIBRARY_PATH of a user's conda or CANN. Neither
# reaches the programs that ours start.
set(CMAKE_EXE_LINKER_FLAGS_INIT "-L${COORD_BUNDLE}/shared/lib -Wl,--disable-new-dtags")
set(CMAKE_BUILD_RPATH ${COORD_BUNDLE}/shared/lib)
set(CMAKE_INSTALL_RPATH $ORIGIN/../lib/coord)
