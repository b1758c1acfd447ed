add_library(training_model STATIC training.cc)
target_link_libraries(training_model PUBLIC fabricscope_sim)

file(GLOB on_call_sources CONFIGURE_DEPENDS *_test.cc)
add_executable(on_call_tests ${on_call_sources})
target_compile_options(on_call_tests PRIVATE -O0)
target_link_libraries(on_call_tests PRIVATE fabricscope_on_call training_model GTest::gmock_main)
gtest_discover_tests(on_call_tests DISCOVERY_MODE PRE_TEST)

add_executable(on_call_bench ../bench/on_call.cc)
target_compile_options(on_call_bench PRIVATE -O0)
target_link_libraries(on_call_bench PRIVATE fabricscope_on_call training_model GTest::gmock)
