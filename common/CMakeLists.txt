configure_file(base/version.h.in ${PROJECT_BINARY_DIR}/generated/common/base/version.h)

# No sockets and no clock: what the logic of every program builds on.
add_library(fabricscope_common STATIC
  base/files.cc
  base/ip_address.cc
  base/nearest.cc
  base/text.cc
  base/time.cc
  config/yaml.cc
  config/yaml_tree.cc
  counters/vocabulary.cc
  fabric/flow.cc
  fabric/link_cover.cc
  fabric/naming.cc
  fabric/planes.cc
  fabric/routes.cc
  fabric/tiers.cc
  fabric/topology.cc
  fabric/trail.cc
  formats/evidence_file.cc
  formats/host_list.cc
  formats/named_paths.cc
  formats/time_text.cc
  formats/topology_file.cc)
target_sources(fabricscope_common PRIVATE base/trusted_time.cc)
set_source_files_properties(base/trusted_time.cc PROPERTIES SKIP_UNITY_BUILD_INCLUSION ON)
fabricscope_expose(fabricscope_common common)
target_link_libraries(fabricscope_common
  PUBLIC fabricscope_proto Boost::headers fmt::fmt spdlog::spdlog
  PRIVATE PkgConfig::yaml simdjson::simdjson)

add_subdirectory(backup)
add_subdirectory(import)
add_subdirectory(jobs)

add_library(fabricscope_process STATIC process/command.cc)
target_link_libraries(fabricscope_process PUBLIC fabricscope_common Threads::Threads)

add_library(fabricscope_sqlite STATIC sqlite/database.cc sqlite/faults.cc)
target_link_libraries(fabricscope_sqlite PUBLIC fabricscope_common PRIVATE SQLite::SQLite3)

add_library(fabricscope_daemon STATIC
  daemon/credentials.cc
  daemon/daemon.cc
  daemon/event_loop.cc
  daemon/metrics.cc
  daemon/own_name.cc
  daemon/reload.cc
  daemon/settings.cc
  daemon/supervisor.cc
  daemon/warden.cc
  http/client.cc
  http/connection.cc
  http/crowd.cc
  http/gate.cc
  http/message.cc
  http/rota.cc
  http/server.cc
  http/url.cc
  http/url_list.cc
  security/folder.cc
  security/pki.cc
  security/tls.cc
  security/tokens.cc)
target_link_libraries(fabricscope_daemon
  PUBLIC fabricscope_common Threads::Threads
  PRIVATE fabricscope_process OpenSSL::SSL)
