add_library(fabricscope_circuits STATIC
  balancing.cc
  circuit_plan.cc
  demand.cc
  demand_file.cc
  pods.cc
  rewiring.cc
  spine_choice.cc
  traffic.cc)
target_link_libraries(fabricscope_circuits PUBLIC fabricscope_plan)
