coord_test(trace_test SOURCES json_reader_test.cc timeline_test.cc DEPS common_trace)
