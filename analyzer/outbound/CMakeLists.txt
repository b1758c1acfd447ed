add_library(fabricscope_outbound STATIC post.cc)
fabricscope_expose(fabricscope_outbound analyzer)
target_link_libraries(fabricscope_outbound
  PUBLIC fabricscope_common
  PRIVATE CURL::libcurl)
