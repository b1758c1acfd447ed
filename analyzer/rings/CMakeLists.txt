find_package(EXPAT REQUIRED)

add_library(fabricscope_rings STATIC layout_file.cc node_model.cc ring_plan.cc)
fabricscope_expose(fabricscope_rings analyzer)
target_link_libraries(fabricscope_rings PUBLIC fabricscope_common PRIVATE EXPAT::EXPAT)
