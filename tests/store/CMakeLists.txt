# What every engine must pass. An executable that links it instantiates it for its own.
add_library(store_suite OBJECT store_suite.cc)
fabricscope_expose(store_suite tests)
target_compile_options(store_suite PRIVATE -O0)
target_link_libraries(store_suite PUBLIC fabricscope_store GTest::gmock)

add_executable(store_tests backup_test.cc block_test.cc keeper_test.cc sqlite_store_test.cc
                           ../support/fabrics.cc)
target_compile_options(store_tests PRIVATE -O0)
target_link_libraries(store_tests
  PRIVATE store_suite fabricscope_backup fabricscope_collector GTest::gmock_main)
gtest_discover_tests(store_tests DISCOVERY_MODE PRE_TEST)
