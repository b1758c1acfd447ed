add_library(fabricscope_recovery STATIC
  action.cc
  aftercare.cc
  breaker.cc
  calls.cc
  capacity.cc
  comparison.cc
  cover.cc
  duty.cc
  guards.cc
  hook_command.cc
  journal.cc
  orders.cc
  policy.cc
  probe_tests.cc
  recovery.cc
  silences.cc
  targets.cc
  views.cc
  webhook.cc)
target_link_libraries(fabricscope_recovery
  PUBLIC fabricscope_analyzer
  PRIVATE fabricscope_outbound fabricscope_process OpenSSL::Crypto)
