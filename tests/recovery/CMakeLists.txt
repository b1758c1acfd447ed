file(GLOB recovery_sources CONFIGURE_DEPENDS *_test.cc)
add_executable(recovery_tests operated.cc ${recovery_sources})
target_compile_options(recovery_tests PRIVATE -O0)
target_link_libraries(recovery_tests
  PRIVATE fabricscope_cli fabricscope_recovery fabricscope_report fabricscope_sim GTest::gmock_main
          simdjson::simdjson)
gtest_discover_tests(recovery_tests DISCOVERY_MODE PRE_TEST)
