add_library(fabricscope_plan STATIC
  assignment.cc
  colouring.cc
  cuts.cc
  even_colouring.cc
  link_loads.cc
  port_map.cc
  switch_hash.cc
  traffic.cc
  way_search.cc)
fabricscope_expose(fabricscope_plan analyzer)
target_link_libraries(fabricscope_plan PUBLIC fabricscope_common)
