add_executable(archive_tests evidence_test.cc retention_test.cc rollups_test.cc)
target_compile_options(archive_tests PRIVATE -O0)
target_link_libraries(archive_tests
  PRIVATE fabricscope_archive fabricscope_cli fabricscope_sim fabricscope_ticket GTest::gmock_main)
gtest_discover_tests(archive_tests DISCOVERY_MODE PRE_TEST)
