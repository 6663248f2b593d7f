set(CMAKE_CXX_STANDARD 20)
set(CMAKE_CXX_STANDARD_REQUIRED ON)
set(CMAKE_CXX_EXTENSIONS OFF)
set(CMAKE_EXPORT_COMPILE_COMMANDS ON)
set(CMAKE_RUNTIME_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/bin)

find_program(CCACHE ccache)
if(CCACHE)
  set(CMAKE_CXX_COMPILER_LAUNCHER ${CCACHE})
endif()
find_program(MOLD mold)
if(MOLD AND COORD_STATIC)
  # Code that runs at start-up stays together, and so takes fewer page faults.
  add_link_options(-fuse-ld=mold LINKER:-z,keep-text-section-prefix)
endif()

# NDEBUG must agree with the packaged Protobuf and Abseil, whose inline code depends on it.
add_compile_definitions(NDEBUG)
add_compile_options(-Wall -Wextra -Wno-missing-field-initializers -fstack-protector-strong
                    -ffunction-sections -fdata-sections)
add_link_options(LINKER:--gc-sections LINKER:--as-needed LINKER:-z,relro,-z,now)
if(COORD_WERROR)
  add_compile_options(-Werror)
endif()
if(COORD_SANITIZE STREQUAL "thread")
  # Protobuf's headers would give its maps another layout than its packaged library has.
  add_compile_options(-U__SANITIZE_THREAD__ -D_GLIBCXX_TSAN=1)
endif()
if(COORD_SANITIZE)
  add_compile_options(-fsanitize=${COORD_SANITIZE} -fno-sanitize-recover=all)
  add_link_options(-fsanitize=${COORD_SANITIZE})
elseif(COORD_STATIC)
  add_link_options(-static-libstdc++ -static-libgcc)
endif()
