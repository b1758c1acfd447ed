add_library(fabricscope_agent STATIC
  agent.cc
  nics/inventory.cc
  nics/selection.cc
  probe/burst_pacer.cc
  probe/flow_prober.cc
  probe/nic_prober.cc
  probe/packet.cc
  probe/responder.cc
  probe/tracer.cc
  probe_thread.cc
  spool.cc
  state_file.cc
  transport/address_handles.cc
  transport/completion_queue.cc
  transport/poller.cc
  transport/socket.cc
  transport/source_sockets.cc
  transport/udp.cc
  transport/verbs.cc
  transport/verbs_port.cc)
fabricscope_expose(fabricscope_agent agent)
target_link_libraries(fabricscope_agent
  PUBLIC fabricscope_common Threads::Threads
  PRIVATE OpenSSL::Crypto PkgConfig::ibverbs)

add_executable(fabricscope-agent agent_metrics.cc config.cc main.cc nics/link_watch.cc service.cc)
target_link_libraries(fabricscope-agent PRIVATE fabricscope_agent fabricscope_daemon)
