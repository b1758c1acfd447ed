add_library(fabricscope_archive STATIC
  archive.cc
  evidence_log.cc
  evidence_sample.cc
  history_view.cc
  link_minute.cc
  port_record.cc
  retention.cc
  retention_settings.cc
  rollup_store.cc
  rollups.cc
  suspects.cc)
target_link_libraries(fabricscope_archive
  PUBLIC fabricscope_analyzer fabricscope_daemon fabricscope_recovery)
