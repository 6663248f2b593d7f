coord_test(job_file_test SOURCES job_file_test.cc DEPS coordctl_request)
