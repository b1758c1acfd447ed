file(GLOB acceptance_sources CONFIGURE_DEPENDS *_test.cc)
add_executable(acceptance_tests ${acceptance_sources})
target_compile_options(acceptance_tests PRIVATE -O0)
target_link_libraries(acceptance_tests
  PRIVATE fabricscope_acceptance fabricscope_sim GTest::gmock_main)
gtest_discover_tests(acceptance_tests DISCOVERY_MODE PRE_TEST)
