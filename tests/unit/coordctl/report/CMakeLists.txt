coord_test(report_test SOURCES topology_test.cc DEPS coordctl_report)
