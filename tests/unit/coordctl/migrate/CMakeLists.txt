coord_test(migrate_test SOURCES migrate_test.cc DEPS coordctl_migrate coordctl_request)
