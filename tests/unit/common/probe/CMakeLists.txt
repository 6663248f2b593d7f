coord_test(probe_test SOURCES probe_test.cc DEPS common_probe)
