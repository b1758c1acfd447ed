add_library(fabricscope_analyzer STATIC
  api/coverage.cc
  api/paths.cc
  api/status.cc
  api/warnings.cc
  detect/agent_silent.cc
  detect/avoided_links.cc
  detect/detector.cc
  detect/host_stall.cc
  detect/latency.cc
  detect/link_state.cc
  detect/loss_account.cc
  detect/loss_advice.cc
  detect/loss_breakdown.cc
  detect/misconfiguration.cc
  detect/probe_loss.cc
  detect/refusing_nic.cc
  detect/suspects.cc
  engine.cc
  evidence/evidence.cc
  evidence/flow_losses.cc
  evidence/flow_table.cc
  evidence/hot_places.cc
  evidence/leg_table.cc
  evidence/link_history.cc
  incidents/store.cc
  incidents/tracker.cc
  localize/background.cc
  localize/component.cc
  localize/dossier.cc
  localize/episode.cc
  localize/live_losses.cc
  localize/localizer.cc
  localize/loss_map.cc
  localize/loss_model.cc
  localize/loss_search.cc
  localize/proof.cc
  localize/screen.cc
  localize/sequential_test.cc
  offline/offline_analysis.cc
  probing/burst_plan.cc
  probing/check.cc
  probing/follow_up.cc
  probing/suspicion.cc)
fabricscope_expose(fabricscope_analyzer analyzer)
target_link_libraries(fabricscope_analyzer PUBLIC fabricscope_common fabricscope_sqlite)

add_executable(fabricscope-analyzer api/routes.cc main.cc service.cc)
target_link_libraries(fabricscope-analyzer PRIVATE fabricscope_analyzer fabricscope_daemon)

add_library(fabricscope_cli STATIC
  cli/render_check.cc
  cli/render_incidents.cc
  cli/render_links.cc
  cli/render_status.cc
  cli/replay.cc
  cli/table.cc)
target_link_libraries(fabricscope_cli PUBLIC fabricscope_analyzer)

add_executable(fabricscope
  cli/command_analyze.cc
  cli/command_check.cc
  cli/command_queries.cc
  cli/command_replay.cc
  cli/main.cc
  cli/output.cc
  cli/remote.cc)
target_link_libraries(fabricscope PRIVATE fabricscope_cli fabricscope_daemon)
