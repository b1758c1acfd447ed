add_subdirectory(cluster)
add_subdirectory(store)

add_library(fabricscope_collector STATIC
  burst_queue.cc
  collector.cc
  discovery/address_book.cc
  discovery/aliases.cc
  discovery/discovery.cc
  discovery/draft.cc
  discovery/lookout.cc
  discovery/moved_cables.cc
  discovery/neighbours.cc
  discovery/nic_book.cc
  discovery/nic_groups.cc
  discovery/plug_names.cc
  discovery/scouts.cc
  discovery/stand_ins.cc
  discovery/survey_book.cc
  discovery/switch_match.cc
  discovery/trace_graph.cc
  discovery/traced_cables.cc
  discovery/traced_fabric.cc
  fleet/duty.cc
  fleet/fleet_book.cc
  fleet/probe_control.cc
  jobs/job_roster.cc
  jobs/kubernetes.cc
  jobs/kubernetes_maintenance.cc
  jobs/maintenance_roster.cc
  jobs/marked_table.cc
  jobs/scheduler_poller.cc
  jobs/slurm.cc
  jobs/slurm_maintenance.cc
  log_keeper.cc
  lookup_queue.cc
  overload.cc
  plan_queue.cc
  plan_shelf.cc
  planning/class_planner.cc
  planning/flow_slab.cc
  planning/flow_table.cc
  planning/forwarding_tables.cc
  planning/hop_reader.cc
  planning/ingress_check.cc
  planning/loop_planner.cc
  planning/nic_pool.cc
  planning/path_watch.cc
  planning/peer_chooser.cc
  planning/plan_writer.cc
  planning/planner.cc
  planning/spray_watch.cc
  planning/table_paths.cc
  planning/temporary_flows.cc
  registry.cc
  renumbering.cc
  restatement.cc
  retention.cc
  switch_roster.cc
  topology_watch.cc)
fabricscope_expose(fabricscope_collector collector)
target_link_libraries(fabricscope_collector
  PUBLIC fabricscope_common fabricscope_store
  PRIVATE fabricscope_process fabricscope_sqlite OpenSSL::Crypto PkgConfig::zstd)

add_executable(fabricscope-collector agent_requests.cc config.cc fleet_desk.cc main.cc restore.cc
                                     service.cc store_metrics.cc topology_routes.cc)
target_link_libraries(fabricscope-collector
  PRIVATE fabricscope_backup fabricscope_cluster fabricscope_collector fabricscope_daemon)
fabricscope_use_jemalloc(fabricscope-collector)
