add_library(fabricscope_jobs STATIC
  diagnosis.cc
  examiners.cc
  finding_text.cc
  hangs/flight_recorder_examiner.cc
  hangs/hang_diagnosis.cc
  hangs/rank_progress.cc
  hangs/ras_diagnosis.cc
  hangs/ras_examiner.cc
  hangs/waits.cc
  host_layouts.cc
  job_folder.cc
  logs/completion_errors.cc
  logs/host_blame.cc
  logs/log_finding.cc
  logs/logged_job.cc
  logs/nccl_log_examiner.cc
  logs/nccl_tests_examiner.cc
  logs/run_speeds.cc
  logs/slow_hosts.cc
  stragglers/collective_series.cc
  stragglers/collective_timings.cc
  stragglers/inspector_examiner.cc
  stragglers/kineto_examiner.cc
  stragglers/operation_table_examiner.cc
  stragglers/recording.cc
  stragglers/step_replay.cc
  stragglers/timing_verdict.cc
  stragglers/what_if.cc)
fabricscope_expose(fabricscope_jobs analyzer)
target_link_libraries(fabricscope_jobs
  PUBLIC fabricscope_job_formats fabricscope_rings
  PRIVATE fabricscope_import ZLIB::ZLIB)
