#include "agent/labels.h"

#include <sstream>

#include "common/base/files.h"
#include "common/base/text.h"
#include "common/fabric/topology.h"

namespace fabricscope::agent {
namespace {

constexpr size_t kMostLabels = 8;
// Some providers' ids for a block are about a hundred characters long.
constexpr size_t kLongestLabel = 128;
constexpr size_t kLongestLabelsFile = 64 << 10;

Result<std::string_view> label_on(std::string_view line) {
  const size_t quote = line.find("=\"");
  if (quote == std::string_view::npos) return line;
  std::string_view value = line.substr(quote + 2);
  if (!value.ends_with('"')) return fail("the value lacks its closing quote");
  value.remove_suffix(1);
  return value;
}

}  // namespace

Result<> add_label(const std::string& label, std::vector<std::string>& labels) {
  if (label.size() > kLongestLabel) return fail("a label is longer than {} bytes", kLongestLabel);
  if (const auto problem = device_name_problem(label)) {
    return fail("the label '{}' {}", printable(label), *problem);
  }
  if (labels.size() == kMostLabels) return fail("there are more than {} labels", kMostLabels);
  labels.push_back(label);
  return {};
}

Result<> read_labels(const std::filesystem::path& path, std::vector<std::string>& labels) {
  const auto text = read_file(path, kLongestLabelsFile);
  FABRICSCOPE_TRY(text);
  std::istringstream lines(*text);
  int position = 1;
  for (std::string line; std::getline(lines, line); ++position) {
    if (trim(line).starts_with('#')) continue;
    const Result<> added = label_on(trim(line)).and_then([&](std::string_view label) {
      return label.empty() ? Result<>() : add_label(std::string(label), labels);
    });
    if (!added) return fail("{}:{}: {}", path.string(), position, added.error().message);
  }
  return {};
}

}  // namespace fabricscope::agent
