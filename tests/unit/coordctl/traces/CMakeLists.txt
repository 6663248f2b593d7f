coord_test(survey_test SOURCES survey_test.cc DEPS coordctl_traces)
