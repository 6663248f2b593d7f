coord_test(trace_test SOURCES trace_test.cc DEPS common_trace)
