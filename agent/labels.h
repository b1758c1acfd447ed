#pragma once

#include <filesystem>
#include <string>
#include <vector>

#include "common/base/result.h"

// Labels say where a host's provider has put it, widest first.
namespace fabricscope::agent {

// Refuses a label that could not be part of a group's name, or one too many.
Result<> add_label(const std::string& label, std::vector<std::string>& labels);

// One label a line, or the value of a `key="value"` line as Kubernetes' downward API writes them.
// Empty lines, empty values and lines that start with # are skipped.
Result<> read_labels(const std::filesystem::path& path, std::vector<std::string>& labels);

}  // namespace fabricscope::agent
