add_executable(fabricscope-hook
  arguments.cc
  call_log.cc
  checkpoint.cc
  checkpoint_kubernetes.cc
  checkpoint_slurm.cc
  gnmi_port.cc
  infiniband_port.cc
  json.cc
  kubernetes_taint.cc
  main.cc
  names.cc
  port_action.cc
  request.cc
  slurm_drain.cc
  slurm_nodes.cc
  state_table.cc
  swept_subnet.cc
  tool.cc
  worker.cc)
fabricscope_expose(fabricscope-hook deploy)
target_link_libraries(fabricscope-hook PRIVATE fabricscope_switches PkgConfig::ibmad)
# It spends its time waiting for other machines, so optimizing would only lengthen the build.
target_compile_options(fabricscope-hook PRIVATE -O0)
add_dependencies(fabricscope-hook fabricscope_grpc)
