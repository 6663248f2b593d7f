# Builds NAME_page.inc, a C++ string literal that holds one whole page: the shell, then the files
# under web/NAME. List SCRIPTS so that each comes after those that it imports.
function(coord_page name)
  cmake_parse_arguments(PARSE_ARGV 1 arg "" "" "SCRIPTS")
  set(web ${CMAKE_CURRENT_SOURCE_DIR}/web)
  list(TRANSFORM arg_SCRIPTS PREPEND ${web}/${name}/)
  set(files ${web}/shell/page.html ${web}/shell/style.css ${web}/shell/dom.js
            ${web}/shell/format.js ${web}/shell/keyboard.js ${web}/shell/tooltip.js
            ${web}/${name}/body.html ${web}/${name}/style.css ${arg_SCRIPTS})
  add_custom_command(
    OUTPUT ${name}_page.inc
    COMMAND ${CMAKE_COMMAND} "-DFILES=${files}" -DOUTPUT=${name}_page.inc
            -P ${CMAKE_CURRENT_SOURCE_DIR}/embed_page.cmake
    DEPENDS ${files} embed_page.cmake
    VERBATIM)
endfunction()

coord_page(topology
  SCRIPTS check.js model.js rails.js overlays.js facts.js heat.js cluster.js diagram.js matrix.js
          host.js main.js)
coord_page(timeline
  SCRIPTS model.js words.js viewport.js rows.js palette.js paint.js overview.js chart.js input.js
          answers.js main.js)

coord_library(coordctl_report
  SOURCES check_text.cc host_groups.cc page.cc timeline_page.cc timeline_page.inc
          timeline_text.cc topology_page.cc topology_text.cc topology_page.inc
  DEPS common_probe common_text common_trace coordctl_output proto_hardware proto_timeline)
target_include_directories(coordctl_report PRIVATE ${CMAKE_CURRENT_BINARY_DIR})
