#pragma once

#include <string>
#include <vector>

#include "common/base/result.h"
#include "common/fabric/topology.h"
#include "common/import/survey.h"

namespace fabricscope {

struct ImportOptions {
  std::string format;  // of every file; empty to detect each
  // Shell patterns for device names. They overrule the files.
  std::vector<std::string> hosts;
  std::vector<std::string> switches;
  bool keep_management = false;
};

struct Imported {
  Topology topology;
  // What was left out, assumed or in conflict, a line each.
  std::vector<std::string> notes;
};

// Merges the files into a topology that `parse_topology` would accept. Where they disagree the
// earlier wins, but a file that contradicts itself is refused. "-" is standard input.
Result<Imported> import_files(const std::vector<std::string>& paths,
                              const ImportOptions& options = {});
Result<Imported> import_documents(const std::vector<import::Document>& documents,
                                  const ImportOptions& options = {});

}  // namespace fabricscope
