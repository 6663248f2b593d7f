coord_test(text_test SOURCES text_test.cc DEPS common_text)
