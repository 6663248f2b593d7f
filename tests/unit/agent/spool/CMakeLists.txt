coord_test(spool_test SOURCES spool_test.cc DEPS agent_spool)
