#pragma once

#include <filesystem>
#include <string>
#include <vector>

#include "common/base/time.h"
#include "deploy/hooks/outcome.h"

namespace fabricscope::hooks {

// A file of the state directory: one row a line, with tabs between its fields. Names go into rows
// and never into paths.
class StateTable {
 public:
  using Row = std::vector<std::string>;

  // A file that does not exist has no rows.
  static Step<StateTable> load(std::filesystem::path path, size_t columns);
  // For a table whose first column is a `stamp`. Rows too old to be asked about again are dropped.
  static Step<StateTable> load_recent(std::filesystem::path path, size_t columns);
  static std::string stamp();

  // All or nothing, and it survives a power cut. Fields are made printable. Its failure is unsure,
  // since what was to be recorded may have been done.
  Step<> save() const;

  std::vector<Row> rows;

 private:
  std::filesystem::path path_;
};

}  // namespace fabricscope::hooks
