add_library(fabricscope_analyzer STATIC
  api/counter_sources.cc
  api/coverage.cc
  api/discovery.cc
  api/paths.cc
  api/ports.cc
  api/status.cc
  api/top.cc
  api/warnings.cc
  counters/damage.cc
  counters/defects.cc
  counters/link_counters.cc
  counters/pause_trees.cc
  counters/pauses.cc
  counters/port_outages.cc
  counters/retry_map.cc
  detect/agent_silent.cc
  detect/avoided_links.cc
  detect/cable_signs.cc
  detect/congestion.cc
  detect/corruption.cc
  detect/counter_detector.cc
  detect/degraded_port.cc
  detect/detector.cc
  detect/host_stall.cc
  detect/latency.cc
  detect/link_state.cc
  detect/loss_account.cc
  detect/loss_advice.cc
  detect/loss_breakdown.cc
  detect/loss_cause.cc
  detect/miscabling.cc
  detect/miscabling_account.cc
  detect/misconfiguration.cc
  detect/odd_settings.cc
  detect/pause_account.cc
  detect/pfc_storm.cc
  detect/probe_loss.cc
  detect/refusing_nic.cc
  detect/retransmits.cc
  detect/suspects.cc
  engine.cc
  evidence/evidence.cc
  evidence/flow_losses.cc
  evidence/flow_table.cc
  evidence/hot_places.cc
  evidence/leg_table.cc
  evidence/link_history.cc
  evidence/port_history.cc
  evidence/port_table.cc
  incidents/companions.cc
  incidents/places.cc
  incidents/renaming.cc
  incidents/stand_ins.cc
  incidents/store.cc
  incidents/tracker.cc
  job_paths/job_fabric.cc
  live_jobs/job_book.cc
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
  probing/suspicion.cc
  topology/diff.cc
  topology/recabling.cc
  topology/shape.cc)
fabricscope_expose(fabricscope_analyzer analyzer)
target_link_libraries(fabricscope_analyzer PUBLIC fabricscope_common fabricscope_jobs fabricscope_sqlite)

add_executable(fabricscope-analyzer api/routes.cc main.cc service.cc)
target_link_libraries(fabricscope-analyzer PRIVATE fabricscope_analyzer fabricscope_daemon)

add_subdirectory(jobs)

add_library(fabricscope_cli STATIC
  cli/render_check.cc
  cli/render_incidents.cc
  cli/render_job.cc
  cli/render_links.cc
  cli/render_ports.cc
  cli/render_status.cc
  cli/render_topology.cc
  cli/replay.cc
  cli/table.cc
  topology/export.cc)
target_link_libraries(fabricscope_cli PUBLIC fabricscope_analyzer fabricscope_import fabricscope_jobs)

add_executable(fabricscope
  cli/command_analyze.cc
  cli/command_check.cc
  cli/command_import.cc
  cli/command_job.cc
  cli/command_queries.cc
  cli/command_replay.cc
  cli/command_topology.cc
  cli/main.cc
  cli/output.cc
  cli/remote.cc)
target_link_libraries(fabricscope PRIVATE fabricscope_cli fabricscope_daemon)
