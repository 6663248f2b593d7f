coord_test(output_test SOURCES line_assembler_test.cc DEPS coordctl_output)
