add_executable(cluster_tests clickhouse_test.cc failover_test.cc roles_test.cc)
target_compile_options(cluster_tests PRIVATE -O0)
target_link_libraries(cluster_tests
  PRIVATE store_suite fabricscope_clickhouse fabricscope_collector fabricscope_daemon
          fabricscope_recovery GTest::gmock_main)

# Those that need ClickHouse share one server.
set(on_clickhouse "ClickHouse/*:SharedLog.*:Inbox.*")
gtest_discover_tests(cluster_tests DISCOVERY_MODE PRE_TEST TEST_FILTER "-${on_clickhouse}")
add_test(NAME ClickHouse.StoreSuiteAndSharedLog
  COMMAND python3 -B ${CMAKE_CURRENT_SOURCE_DIR}/with_clickhouse.py
          $<TARGET_FILE:cluster_tests> --gtest_filter=${on_clickhouse})
set_tests_properties(ClickHouse.StoreSuiteAndSharedLog PROPERTIES
  ENVIRONMENT PYTHONPATH=${PROJECT_SOURCE_DIR}/deploy/lab SKIP_RETURN_CODE 77)
