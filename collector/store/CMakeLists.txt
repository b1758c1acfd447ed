add_library(fabricscope_store STATIC
  block.cc
  block_table.cc
  columns.cc
  delivered_keys.cc
  disk_room.cc
  row_upgrade.cc
  series.cc
  sqlite_store.cc)
fabricscope_expose(fabricscope_store collector)
target_link_libraries(fabricscope_store
  PUBLIC fabricscope_common fabricscope_sqlite
  PRIVATE OpenSSL::Crypto PkgConfig::zstd)
