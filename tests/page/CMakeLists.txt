add_executable(page_tests page_test.cc)
target_compile_options(page_tests PRIVATE -O0)
target_link_libraries(page_tests PRIVATE fabricscope_page fabricscope_sim GTest::gmock_main)
gtest_discover_tests(page_tests DISCOVERY_MODE PRE_TEST)

add_executable(simulated_collector ../bench/simulated_collector.cc)
target_compile_options(simulated_collector PRIVATE -O0)
target_link_libraries(simulated_collector PRIVATE fabricscope_sim fabricscope_daemon)
