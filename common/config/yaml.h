#pragma once

#include <cstdint>
#include <filesystem>
#include <functional>
#include <optional>
#include <string>
#include <string_view>
#include <utility>
#include <vector>

#include "common/base/result.h"
#include "common/config/yaml_tree.h"

namespace fabricscope {

// One value of a user's YAML or JSON file, read strictly. Every accessor that meets something it
// does not expect abandons the reading, and `read_yaml` returns "FILE:LINE: cause". It is valid
// only until then.
class YamlValue {
 public:
  YamlValue(const YamlTree& tree, const YamlTree::Node& node, std::string what, int line);

  // Requires a mapping whose keys are all among `known`, none of them twice.
  void expect_keys(const std::vector<std::string>& known) const;
  std::optional<YamlValue> find(std::string_view key) const;
  YamlValue at(std::string_view key) const;

  // The entries of a list, each called `what` in messages.
  std::vector<YamlValue> items(std::string_view what) const;
  // The keys and values of a mapping whose keys are the user's own, in the order of the file.
  std::vector<std::pair<std::string, YamlValue>> members() const;

  bool is_null() const;
  bool is_mapping() const;
  bool is_list() const;
  std::string text() const;
  bool boolean() const;
  int64_t integer(int64_t min, int64_t max) const;
  double number(double min, double max) const;
  // In any letter case.
  std::string one_of(const std::vector<std::string>& choices) const;

  int line() const { return line_; }
  [[noreturn]] void refuse(const std::string& cause) const;

 private:
  const YamlTree* tree_;
  const YamlTree::Node* node_;
  std::string what_;
  int line_;
};

using YamlReader = std::function<void(const YamlValue& root)>;

// `name` stands for the text in messages. An empty text reads as an empty mapping.
Result<> read_yaml(const std::string& text, std::string_view name, const YamlReader& reader);
Result<> read_yaml_file(const std::filesystem::path& path, const YamlReader& reader);

}  // namespace fabricscope
