coord_test(executor_test SOURCES error_tail_test.cc DEPS agent_executor)
