add_library(fabricscope_catch_up STATIC
  late_shelf.cc
  late_spells.cc
  path_doubts.cc
  reconcile.cc
  retelling.cc
  review.cc)
target_link_libraries(fabricscope_catch_up PUBLIC fabricscope_analyzer)
