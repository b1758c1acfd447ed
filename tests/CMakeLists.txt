find_package(GTest REQUIRED)
include(GoogleTest)
set(CMAKE_RUNTIME_OUTPUT_DIRECTORY ${CMAKE_CURRENT_BINARY_DIR})

add_library(test_support STATIC support/cluster.cc support/fabrics.cc support/network.cc)
fabricscope_expose(test_support tests)
target_link_libraries(test_support
  PUBLIC fabricscope_agent fabricscope_analyzer fabricscope_collector GTest::gmock)

file(GLOB_RECURSE sources CONFIGURE_DEPENDS *_test.cc)
add_executable(unit_tests ${sources})
# Optimizing test bodies doubles their compile time and gains nothing.
target_compile_options(unit_tests PRIVATE -O0)
target_link_libraries(unit_tests
  PRIVATE test_support fabricscope_cli fabricscope_daemon GTest::gmock_main PkgConfig::ibverbs)
gtest_discover_tests(unit_tests DISCOVERY_MODE PRE_TEST)

add_executable(accuracy_bench bench/accuracy.cc)
target_link_libraries(accuracy_bench PRIVATE test_support)
