coord_test(hardware_test SOURCES hardware_test.cc DEPS common_hardware)
