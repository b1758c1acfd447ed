add_library(recovery_support STATIC operated.cc)
target_compile_options(recovery_support PRIVATE -O0)
target_link_libraries(recovery_support PUBLIC fabricscope_recovery fabricscope_sim GTest::gmock)

file(GLOB recovery_sources CONFIGURE_DEPENDS *_test.cc)
add_executable(recovery_tests ${recovery_sources})
target_compile_options(recovery_tests PRIVATE -O0)
target_link_libraries(recovery_tests
  PRIVATE recovery_support fabricscope_cli fabricscope_report GTest::gmock_main simdjson::simdjson)
gtest_discover_tests(recovery_tests DISCOVERY_MODE PRE_TEST)

add_executable(recovery_bench ../bench/recovery.cc)
target_compile_options(recovery_bench PRIVATE -O0)
target_link_libraries(recovery_bench PRIVATE recovery_support)
