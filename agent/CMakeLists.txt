add_library(fabricscope_agent STATIC
  agent.cc
  counters/counter.cc
  counters/counter_files.cc
  counters/ethtool.cc
  counters/ledger.cc
  counters/name_pattern.cc
  counters/netlink.cc
  counters/nic_names.cc
  counters/nic_source.cc
  counters/nic_targets.cc
  counters/pcie.cc
  counters/port_account.cc
  counters/reading.cc
  counters/source_thread.cc
  counters/survey_outbox.cc
  counters/transceiver.cc
  jobs/queue_pairs.cc
  labels.cc
  nics/inventory.cc
  nics/management.cc
  nics/selection.cc
  nics/sysfs.cc
  probe/burst_pacer.cc
  probe/flow_prober.cc
  probe/loop_prober.cc
  probe/nic_prober.cc
  probe/packet.cc
  probe/responder.cc
  probe/tracer.cc
  probe_thread.cc
  transport/address_handles.cc
  transport/completion_queue.cc
  transport/loop_socket.cc
  transport/poller.cc
  transport/socket.cc
  transport/source_sockets.cc
  transport/udp.cc
  transport/verbs.cc
  transport/verbs_port.cc)
fabricscope_expose(fabricscope_agent agent)
target_link_libraries(fabricscope_agent
  PUBLIC fabricscope_common Threads::Threads
  PRIVATE PkgConfig::ibverbs PkgConfig::mnl PkgConfig::sodium)

add_library(fabricscope_delivery STATIC
  delivery/backoff.cc
  delivery/reports.cc
  delivery/sealed_file.cc
  delivery/spool.cc
  delivery/state_file.cc)
target_link_libraries(fabricscope_delivery PUBLIC fabricscope_agent)

foreach(protocol snmp gnmi)
  file(READ switches/profiles/${protocol}.yaml ${protocol}_profiles)
  set_property(DIRECTORY APPEND PROPERTY CMAKE_CONFIGURE_DEPENDS switches/profiles/${protocol}.yaml)
endforeach()
configure_file(switches/built_in_profiles.h.in
               ${PROJECT_BINARY_DIR}/generated/agent/switches/built_in_profiles.h @ONLY)

add_library(fabricscope_switches STATIC
  surveys/findings.cc
  surveys/gnmi_surveyor.cc
  surveys/host_lldp.cc
  surveys/snmp_surveyor.cc
  switches/field.cc
  switches/gnmi_channel.cc
  switches/gnmi_source.cc
  switches/gnmi_tree.cc
  switches/gnmi_walker.cc
  switches/infiniband_source.cc
  switches/mad_handle.cc
  switches/mad_port.cc
  switches/module.cc
  switches/profile.cc
  switches/snmp_session.cc
  switches/snmp_source.cc
  switches/subnet.cc
  switches/subnet_source.cc
  switches/switch_config.cc
  switches/table_reader.cc)
target_link_libraries(fabricscope_switches
  PUBLIC fabricscope_agent fabricscope_lldp fabricscope_process
  PRIVATE fabricscope_infiniband_names PkgConfig::ibmad simdjson::simdjson ${CMAKE_DL_LIBS})

add_library(fabricscope_job_watch STATIC
  jobs/dcgm.cc
  jobs/file_follower.cc
  jobs/file_pattern.cc
  jobs/job_files.cc
  jobs/job_watch.cc
  jobs/process_info.cc
  jobs/standing_events.cc
  jobs/step.cc
  jobs/timing_series.cc
  jobs/users_file.cc)
target_link_libraries(fabricscope_job_watch PUBLIC fabricscope_agent fabricscope_job_formats)

add_library(fabricscope_grpc MODULE switches/grpc_module.cc)
set_target_properties(fabricscope_grpc PROPERTIES
  PREFIX "" OUTPUT_NAME grpc LIBRARY_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/lib/fabricscope)
fabricscope_expose(fabricscope_grpc agent)
target_link_libraries(fabricscope_grpc PRIVATE PkgConfig::grpc)

add_library(fabricscope_snmp MODULE switches/snmp_module.cc)
set_target_properties(fabricscope_snmp PROPERTIES
  PREFIX "" OUTPUT_NAME snmp LIBRARY_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/lib/fabricscope)
# It takes only headers from the agent's library.
target_include_directories(fabricscope_snmp
  PRIVATE $<TARGET_PROPERTY:fabricscope_agent,INTERFACE_INCLUDE_DIRECTORIES>)
target_include_directories(fabricscope_snmp SYSTEM PRIVATE ${PROJECT_BINARY_DIR}/generated)
target_link_libraries(fabricscope_snmp PRIVATE PkgConfig::netsnmp fmt::fmt)
add_dependencies(fabricscope_snmp fabricscope_proto)

add_executable(fabricscope-agent
  agent_metrics.cc
  config.cc
  counter_metrics.cc
  counter_readers.cc
  delivery/courier.cc
  doctor/account.cc
  doctor/check_certificates.cc
  doctor/check_clock.cc
  doctor/check_config.cc
  doctor/check_devices.cc
  doctor/check_gids.cc
  doctor/check_memory_lock.cc
  doctor/check_reachability.cc
  doctor/check_traffic_class.cc
  doctor/checkup.cc
  doctor/contact.cc
  doctor/doctor.cc
  doctor/facts.cc
  doctor/routes.cc
  enrolment.cc
  identity_file.cc
  jobs/job_reporter.cc
  main.cc
  nics/link_watch.cc
  nics/scanner.cc
  once.cc
  service.cc)
target_link_libraries(fabricscope-agent
  PRIVATE fabricscope_delivery fabricscope_job_watch fabricscope_switches fabricscope_daemon
          OpenSSL::SSL)
add_dependencies(fabricscope-agent fabricscope_grpc fabricscope_snmp)
