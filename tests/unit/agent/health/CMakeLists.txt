coord_test(health_test SOURCES health_test.cc DEPS agent_health)
