# What every engine must pass. An executable that links it instantiates it for its own.
add_library(store_suite OBJECT store_suite.cc)
fabricscope_expose(store_suite tests)
target_compile_options(store_suite PRIVATE -O0)
target_link_libraries(store_suite PUBLIC fabricscope_store GTest::gmock)

add_executable(store_tests backup_test.cc block_test.cc keeper_test.cc sqlite_store_test.cc
                           ../support/fabrics.cc)
target_compile_options(store_tests PRIVATE -O0)
target_link_libraries(store_tests
  PRIVATE store_suite fabricscope_analyzer fabricscope_backup fabricscope_collector GTest::gmock_main)
gtest_discover_tests(store_tests DISCOVERY_MODE PRE_TEST)

add_executable(fixture_tests fixtures_test.cc)
fabricscope_expose(fixture_tests tests)
target_compile_options(fixture_tests PRIVATE -O0)
target_compile_definitions(fixture_tests
  PRIVATE FABRICSCOPE_FIXTURES="${CMAKE_CURRENT_SOURCE_DIR}/fixtures")
target_link_libraries(fixture_tests
  PRIVATE fabricscope_delivery fabricscope_archive fabricscope_collector fabricscope_on_call
          fabricscope_recovery fabricscope_ticket GTest::gmock_main)
gtest_discover_tests(fixture_tests DISCOVERY_MODE PRE_TEST)
add_dependencies(test_programs fixture_tests)

add_executable(storage_bench ../bench/storage.cc)
target_link_libraries(storage_bench PRIVATE fabricscope_sim)
