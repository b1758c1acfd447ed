# What several collectors need, short of the loop that runs it.
add_library(fabricscope_clickhouse STATIC
  ../store/clickhouse.cc
  ../store/clickhouse_log.cc
  ../store/clickhouse_store.cc
  ../store/clickhouse_terms.cc
  ../store/report_keys.cc
  inbox.cc
  membership.cc
  succession.cc)
target_link_libraries(fabricscope_clickhouse
  PUBLIC fabricscope_store Threads::Threads
  PRIVATE CURL::libcurl OpenSSL::Crypto)

add_library(fabricscope_cluster OBJECT cluster_service.cc intake.cc ownership.cc)
target_link_libraries(fabricscope_cluster
  PUBLIC fabricscope_clickhouse fabricscope_collector fabricscope_daemon)
