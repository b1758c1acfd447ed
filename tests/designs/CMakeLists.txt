add_library(design_support STATIC fabrics.cc)
target_link_libraries(design_support PUBLIC test_support fabricscope_planes)

add_executable(designs_tests circuits_test.cc loops_test.cc segments_test.cc)
target_compile_options(designs_tests PRIVATE -O0)
target_link_libraries(designs_tests
  PRIVATE design_support fabricscope_import fabricscope_on_call fabricscope_sim GTest::gmock_main)
gtest_discover_tests(designs_tests DISCOVERY_MODE PRE_TEST)

add_executable(planes_bench ../bench/planes.cc)
target_link_libraries(planes_bench PRIVATE design_support)
