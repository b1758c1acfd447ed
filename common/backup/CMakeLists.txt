add_library(fabricscope_backup STATIC backup.cc command.cc manifest.cc snapshot.cc)
target_link_libraries(fabricscope_backup
  PUBLIC fabricscope_daemon
  PRIVATE OpenSSL::Crypto SQLite::SQLite3)
