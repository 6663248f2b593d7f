# Has the programs in BIN write their man pages into man1/: one for each daemon and command.
cmake_minimum_required(VERSION 3.25)

function(write_page program)
  string(JOIN - page ${ARGV})
  execute_process(COMMAND ${EMULATOR} ${BIN}/${program} ${ARGN} --man-page
                  OUTPUT_FILE man1/${page}.1 COMMAND_ERROR_IS_FATAL ANY)
endfunction()

# Writes the pages of the commands whose names start with these words.
function(write_command_pages)
  execute_process(COMMAND ${EMULATOR} ${BIN}/coordctl __complete ${ARGV} ""
                  OUTPUT_VARIABLE answer COMMAND_ERROR_IS_FATAL ANY)
  if(NOT answer MATCHES "^commands\n")
    write_page(coordctl ${ARGV})
    return()
  endif()
  string(REGEX MATCHALL "[^\n]+\t" words "${answer}")
  list(TRANSFORM words STRIP)
  foreach(word IN LISTS words)
    write_command_pages(${ARGV} ${word})
  endforeach()
endfunction()

file(REMOVE_RECURSE man1)
file(MAKE_DIRECTORY man1)
write_command_pages()
write_page(coord-agent)
write_page(coordd)
write_page(coordctl)
