find_package(GTest REQUIRED)
include(GoogleTest)

file(GLOB_RECURSE sources CONFIGURE_DEPENDS *_test.cc support/*.cc)
add_executable(unit_tests ${sources})
set_target_properties(unit_tests PROPERTIES RUNTIME_OUTPUT_DIRECTORY ${CMAKE_CURRENT_BINARY_DIR})
# Optimizing test bodies doubles their compile time and gains nothing.
list(FILTER sources INCLUDE REGEX _test.cc$)
set_source_files_properties(${sources} PROPERTIES COMPILE_OPTIONS -O0)
fabricscope_expose(unit_tests tests)
target_link_libraries(unit_tests PRIVATE
  fabricscope_agent fabricscope_analyzer fabricscope_cli fabricscope_collector fabricscope_daemon
  GTest::gmock_main PkgConfig::ibverbs)
gtest_discover_tests(unit_tests DISCOVERY_MODE PRE_TEST)
