coord_library(coordctl_output
  SOURCES background_writer.cc console.cc large_messages.cc line_assembler.cc output_printer.cc
          report_file.cc
  DEPS common_loop common_os common_text proto_task)
