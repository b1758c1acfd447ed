add_library(fabricscope_on_call STATIC
  alert_book.cc
  alert_settings.cc
  incident_query.cc
  triage.cc
  watch_log.cc)
target_link_libraries(fabricscope_on_call PUBLIC fabricscope_analyzer)
