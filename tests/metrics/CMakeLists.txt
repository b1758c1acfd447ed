add_executable(metrics_tests fabric_metrics_test.cc status_test.cc)
target_compile_options(metrics_tests PRIVATE -O0)
target_link_libraries(metrics_tests PRIVATE fabricscope_metrics fabricscope_sim GTest::gmock_main)
gtest_discover_tests(metrics_tests DISCOVERY_MODE PRE_TEST)

add_executable(metrics_bench ../bench/metrics.cc)
target_link_libraries(metrics_bench
  PRIVATE fabricscope_archive fabricscope_metrics fabricscope_on_call fabricscope_sim GTest::gmock)
