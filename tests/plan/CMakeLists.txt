# The simulator's fabrics are compiled again here, since its library needs all three programs.
add_library(plan_support STATIC hashed_fabric.cc rivals.cc ../sim/fabrics.cc)
fabricscope_expose(plan_support tests)
target_link_libraries(plan_support PUBLIC fabricscope_plan)

file(GLOB plan_sources CONFIGURE_DEPENDS *_test.cc)
add_executable(plan_tests ${plan_sources})
target_compile_options(plan_tests PRIVATE -O0)
target_link_libraries(plan_tests PRIVATE plan_support GTest::gmock_main)
gtest_discover_tests(plan_tests DISCOVERY_MODE PRE_TEST)

add_executable(ports_bench ../bench/ports.cc)
target_link_libraries(ports_bench PRIVATE plan_support)
