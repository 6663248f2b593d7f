coord_test(executor_test SOURCES containment_test.cc error_tail_test.cc DEPS agent_executor)
