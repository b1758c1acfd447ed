add_library(fabricscope_acceptance STATIC
  cable_record.cc
  criteria.cc
  faults.cc
  readings.cc
  rules.cc
  seen_cables.cc
  trial.cc)
target_link_libraries(fabricscope_acceptance PUBLIC fabricscope_analyzer)
