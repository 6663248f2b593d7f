coord_test(flags_test SOURCES flags_test.cc DEPS common_flags)
