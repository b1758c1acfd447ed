#pragma once

#include <string>
#include <vector>

#include "common/import/importer.h"

namespace CLI {  // NOLINT(readability-identifier-naming)
class App;
}

namespace fabricscope::cli {

struct ImportArguments {
  std::vector<std::string> files;
  ImportOptions options;
};

void add_import_options(CLI::App& command, ImportArguments& arguments);
// Prints the topology, and its notes on standard error. Returns the exit status.
int run_import(const ImportArguments& arguments, bool json);

}  // namespace fabricscope::cli
