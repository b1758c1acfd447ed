#pragma once

#include <filesystem>
#include <map>
#include <memory>
#include <string>

#include "common/base/result.h"

struct sqlite3;

namespace fabricscope::backup {

// All the files of a data folder as they were at one instant, so as a crash would have left them.
// The daemon goes on writing meanwhile, and waits for nothing.
class Snapshot {
 public:
  static Result<Snapshot> take(const std::filesystem::path& folder);

  uint64_t bytes() const { return bytes_; }
  // Lets go of each database once it is copied, and then checks the copy's integrity.
  Result<> write_to(const std::filesystem::path& folder) &&;

  struct Close {
    void operator()(sqlite3* handle) const;
  };
  using Connection = std::unique_ptr<sqlite3, Close>;

 private:
  Snapshot() = default;
  // Returns whether the folder stood still enough.
  Result<bool> try_take(const std::filesystem::path& folder);

  // Both by path within the folder.
  std::map<std::string, Connection> databases_;  // each in a transaction
  std::map<std::string, std::string> contents_;
  uint64_t bytes_ = 0;
};

}  // namespace fabricscope::backup
