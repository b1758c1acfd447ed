file(GLOB target_sources CONFIGURE_DEPENDS fuzz_*.cc)
add_library(fuzz_targets STATIC harness.cc ${target_sources})
fabricscope_expose(fuzz_targets tests)

# Readers that belong to a program, or to a library that would bring in the whole analyzer.
set(readers
  agent/config.cc
  analyzer/archive/port_record.cc
  analyzer/archive/retention_settings.cc
  analyzer/cli/flow_sheet.cc
  analyzer/on_call/alert_settings.cc
  analyzer/recovery/policy.cc
  collector/config.cc
  collector/store/clickhouse.cc
  common/backup/manifest.cc
  deploy/hooks/names.cc
  deploy/hooks/request.cc
  deploy/hooks/slurm_nodes.cc
  tests/support/fabrics.cc)
list(TRANSFORM readers PREPEND ${PROJECT_SOURCE_DIR}/)
add_library(fuzz_readers STATIC ${readers})
fabricscope_expose(fuzz_readers deploy)
fabricscope_expose(fuzz_readers tests)
target_link_libraries(fuzz_readers
  PUBLIC fabricscope_circuits fabricscope_collector fabricscope_daemon fabricscope_delivery
         fabricscope_import fabricscope_job_watch fabricscope_jobs fabricscope_switches
  PRIVATE CURL::libcurl OpenSSL::Crypto)
target_link_libraries(fuzz_targets PUBLIC fuzz_readers)

if(FABRICSCOPE_FUZZ)
  # Each program then holds its own family's code alone, and has fewer counters to scan.
  set_target_properties(fuzz_targets PROPERTIES UNITY_BUILD OFF)
  # Little of it is run.
  target_compile_options(fabricscope_daemon PRIVATE -O0)
  foreach(source ${target_sources})
    get_filename_component(name ${source} NAME_WE)
    add_executable(${name} entry.cc)
    target_compile_definitions(${name} PRIVATE FUZZ_TARGET=${name})
    target_link_libraries(${name} PRIVATE fuzz_targets -fsanitize=fuzzer)
  endforeach()
  return()
endif()

add_executable(fuzz_tests inputs_test.cc properties_test.cc)
foreach(target fuzz_readers fuzz_targets fuzz_tests)
  target_compile_options(${target} PRIVATE -O0)
endforeach()
target_compile_definitions(fuzz_tests PRIVATE FUZZ_INPUTS="${CMAKE_CURRENT_SOURCE_DIR}/inputs")
target_link_libraries(fuzz_tests PRIVATE fuzz_targets fabricscope_analyzer GTest::gmock_main)
gtest_discover_tests(fuzz_tests DISCOVERY_MODE PRE_TEST)
