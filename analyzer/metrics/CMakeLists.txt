add_library(fabricscope_metrics STATIC
  balance_series.cc
  census.cc
  fabric_metrics.cc
  gauges.cc
  incident_series.cc
  job_series.cc
  leaf_map.cc
  link_series.cc
  link_tallies.cc)
target_link_libraries(fabricscope_metrics PUBLIC fabricscope_analyzer fabricscope_daemon)
