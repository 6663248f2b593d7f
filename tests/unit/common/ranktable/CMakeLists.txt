coord_test(ranktable_test SOURCES ranktable_test.cc DEPS common_ranktable)
