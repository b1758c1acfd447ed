find_package(GTest REQUIRED)
include(GoogleTest)
set(CMAKE_RUNTIME_OUTPUT_DIRECTORY ${CMAKE_CURRENT_BINARY_DIR})

add_library(test_support STATIC support/cluster.cc support/fabrics.cc support/network.cc
                                support/segment_network.cc)
fabricscope_expose(test_support tests)
target_link_libraries(test_support
  PUBLIC fabricscope_agent fabricscope_analyzer fabricscope_collector GTest::gmock)

add_library(fabricscope_sim STATIC
  sim/agents.cc
  sim/counters.cc
  sim/exchange.cc
  sim/fabrics.cc
  sim/fault.cc
  sim/flow_table.cc
  sim/injector.cc
  sim/links.cc
  sim/noise.cc
  sim/routing.cc
  sim/simulation.cc
  sim/storm.cc
  sim/trace_feed.cc
  sim/tracers.cc
  sim/traffic.cc
  sim/traffic_probes.cc)
fabricscope_expose(fabricscope_sim tests)
target_compile_options(fabricscope_sim PRIVATE -O2)
target_link_libraries(fabricscope_sim
  PUBLIC fabricscope_agent fabricscope_analyzer fabricscope_collector)

add_library(bench_scoring STATIC
  bench/flock.cc
  bench/observations.cc
  bench/rivals.cc
  bench/score.cc
  bench/voting.cc)
target_link_libraries(bench_scoring PUBLIC fabricscope_sim)

file(GLOB_RECURSE sources CONFIGURE_DEPENDS *_test.cc)
file(GLOB job_sources CONFIGURE_DEPENDS jobs/*_test.cc)
list(REMOVE_ITEM sources ${job_sources})
add_executable(job_tests ${job_sources})
fabricscope_expose(job_tests tests)
target_compile_options(job_tests PRIVATE -O0)
target_link_libraries(job_tests PRIVATE fabricscope_jobs GTest::gmock_main ZLIB::ZLIB)
gtest_discover_tests(job_tests DISCOVERY_MODE PRE_TEST)

add_custom_target(test_programs DEPENDS job_tests unit_tests)
foreach(part acceptance archive catch_up cluster designs fuzz load metrics on_call page plan
             recovery resilience store threads ticket)
  add_subdirectory(${part})
  add_dependencies(test_programs ${part}_tests)
  list(FILTER sources EXCLUDE REGEX "/tests/${part}/[^/]*$")
endforeach()

add_executable(unit_tests ${sources})
# Optimizing test bodies doubles their compile time and gains nothing.
target_compile_options(unit_tests PRIVATE -O0)
target_link_libraries(unit_tests
  PRIVATE test_support bench_scoring fabricscope_cli fabricscope_daemon fabricscope_switches
          fabricscope_job_watch GTest::gmock_main PkgConfig::ibverbs)
gtest_discover_tests(unit_tests DISCOVERY_MODE PRE_TEST)

add_executable(bare_loop bench/bare_loop.cc)

add_executable(straggler_bench bench/stragglers.cc)
fabricscope_expose(straggler_bench tests)
target_link_libraries(straggler_bench PRIVATE fabricscope_analyzer)

add_executable(localization_bench
  bench/causes.cc
  bench/discovery.cc
  bench/hashing.cc
  bench/healthy.cc
  bench/heap_meter.cc
  bench/localization.cc
  bench/offline.cc
  bench/scenarios.cc
  bench/tables.cc
  bench/trial.cc)
# Batched with the rest, the replaced operators would be inlined, and GCC would see mismatched pairs.
set_source_files_properties(bench/heap_meter.cc PROPERTIES SKIP_UNITY_BUILD_INCLUSION ON)
set_source_files_properties(bench/localization.cc PROPERTIES
  COMPILE_DEFINITIONS FABRICSCOPE_PROGRAM="${PROJECT_BINARY_DIR}/bin/fabricscope")
target_include_directories(localization_bench SYSTEM PRIVATE ${CLI11_INCLUDE_DIR})
target_link_libraries(localization_bench PRIVATE bench_scoring)
