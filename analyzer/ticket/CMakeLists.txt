add_library(fabricscope_ticket STATIC
  cause.cc
  ends.cc
  hardware_log.cc
  modules.cc
  parts.cc
  service_state.cc
  steps.cc
  text.cc
  ticket.cc
  unknowns.cc
  verification.cc)
target_link_libraries(fabricscope_ticket PUBLIC fabricscope_analyzer)
