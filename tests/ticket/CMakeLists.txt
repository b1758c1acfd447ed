add_executable(ticket_tests causes_test.cc identity_test.cc)
target_compile_options(ticket_tests PRIVATE -O0)
target_link_libraries(ticket_tests PRIVATE fabricscope_ticket fabricscope_sim GTest::gmock_main)
gtest_discover_tests(ticket_tests DISCOVERY_MODE PRE_TEST)
