coord_library(coordinator_checks
  SOURCES check_report.cc check_run.cc check_survey.cc check_trial.cc checks.cc job_check.cc
  DEPS common_probe coordinator_diagnosis coordinator_run)
