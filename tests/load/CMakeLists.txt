# The simulator's fabrics alone, without the programs that the rest of it links.
add_library(load_model STATIC ledger.cc model_agent.cc ../sim/fabrics.cc ../sim/routing.cc)
fabricscope_expose(load_model tests)
target_link_libraries(load_model PUBLIC fabricscope_common)

add_executable(load_generator fleet.cc line.cc main.cc)
target_compile_options(load_generator PRIVATE -O1)
target_link_libraries(load_generator PRIVATE load_model fabricscope_daemon fabricscope_import)
set_target_properties(load_generator PROPERTIES RUNTIME_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/bin)

add_executable(load_tests ledger_test.cc overload_test.cc server_limits_test.cc)
target_compile_options(load_tests PRIVATE -O0)
target_link_libraries(load_tests
  PRIVATE load_model fabricscope_collector fabricscope_daemon GTest::gmock_main)
add_dependencies(load_tests load_generator)
gtest_discover_tests(load_tests DISCOVERY_MODE PRE_TEST)
