# Readers of what training jobs and their libraries write.
add_library(fabricscope_job_formats STATIC
  flight_dump.cc
  inspector_line.cc
  job_file.h
  log_event.cc
  nccl_log.cc
  nccl_tests.cc
  kineto_trace.cc
  pickle.cc
  ras_output.cc
  operation_table.cc)
set_target_properties(fabricscope_job_formats PROPERTIES LINKER_LANGUAGE CXX)
target_link_libraries(fabricscope_job_formats PUBLIC fabricscope_common PRIVATE simdjson::simdjson)
