#include "common/config/yaml.h"

#include <algorithm>

#include <boost/algorithm/string/predicate.hpp>
#include <fmt/format.h>

#include "common/base/files.h"
#include "common/base/text.h"

namespace fabricscope {

using YamlKind = YamlTree::Kind;

YamlValue::YamlValue(const YamlTree& tree, const YamlTree::Node& node, std::string what, int line)
    : tree_(&tree), node_(&node), what_(std::move(what)), line_(line) {}

void YamlValue::refuse(const std::string& cause) const { throw YamlRefusal(line_, cause); }

void YamlValue::expect_keys(const std::vector<std::string>& known) const {
  if (is_null()) return;
  if (node_->kind != YamlKind::kMapping) {
    refuse(fmt::format("{} must be a mapping of keys to values", what_));
  }
  const auto children = tree_->children(*node_);
  for (size_t at = 0; at < children.size(); at += 2) {
    const YamlTree::Node& node = tree_->node(children[at]);
    const std::string_view key = tree_->scalar(node);
    if (std::find(known.begin(), known.end(), key) == known.end()) {
      std::string hint = suggestion(key, known);
      if (hint.empty()) hint = fmt::format("; the keys are {}", list_of(known, known.size()));
      throw YamlRefusal(node.line, fmt::format("unknown key '{}' in {}{}", key, what_, hint));
    }
    for (size_t before = 0; before < at; before += 2) {
      const YamlTree::Node& first = tree_->node(children[before]);
      if (tree_->scalar(first) != key) continue;
      throw YamlRefusal(node.line,
                        fmt::format("duplicate key '{}', first on line {}", key, first.line));
    }
  }
}

std::optional<YamlValue> YamlValue::find(std::string_view key) const {
  if (node_->kind != YamlKind::kMapping) return std::nullopt;
  const auto children = tree_->children(*node_);
  for (size_t at = 0; at < children.size(); at += 2) {
    const YamlTree::Node& name = tree_->node(children[at]);
    if (tree_->scalar(name) != key) continue;
    const YamlTree::Node& value = tree_->node(children[at + 1]);
    // An empty value has no position of its own.
    const int line = value.kind == YamlKind::kNull ? name.line : value.line;
    return YamlValue(*tree_, value, fmt::format("'{}'", key), line);
  }
  return std::nullopt;
}

YamlValue YamlValue::at(std::string_view key) const {
  auto value = find(key);
  if (!value) refuse(fmt::format("{} lacks the key '{}'", what_, key));
  return std::move(*value);
}

std::vector<YamlValue> YamlValue::items(std::string_view what) const {
  if (is_null()) return {};
  if (node_->kind != YamlKind::kList) refuse(fmt::format("{} must be a list", what_));
  std::vector<YamlValue> items;
  items.reserve(node_->size);
  for (const uint32_t id : tree_->children(*node_)) {
    items.emplace_back(*tree_, tree_->node(id), std::string(what), tree_->node(id).line);
  }
  return items;
}

std::vector<std::pair<std::string, YamlValue>> YamlValue::members() const {
  if (is_null()) return {};
  if (!is_mapping()) refuse(fmt::format("{} must be a mapping of keys to values", what_));
  std::vector<std::pair<std::string, YamlValue>> members;
  const auto children = tree_->children(*node_);
  for (size_t at = 0; at < children.size(); at += 2) {
    const YamlTree::Node& name = tree_->node(children[at]);
    const std::string key = YamlValue(*tree_, name, "a key", name.line).text();
    members.emplace_back(
        key, YamlValue(*tree_, tree_->node(children[at + 1]), fmt::format("'{}'", key), name.line));
  }
  return members;
}

bool YamlValue::is_null() const { return node_->kind == YamlKind::kNull; }

bool YamlValue::is_mapping() const { return node_->kind == YamlKind::kMapping; }

bool YamlValue::is_list() const { return node_->kind == YamlKind::kList; }

std::string YamlValue::text() const {
  if (node_->kind == YamlKind::kMapping || node_->kind == YamlKind::kList) {
    refuse(fmt::format("{} must be a single value, not a list or a mapping", what_));
  }
  const std::string_view value = trim(tree_->scalar(*node_));
  if (value.empty()) refuse(fmt::format("{} is empty", what_));
  return std::string(value);
}

bool YamlValue::boolean() const {
  const std::string value = text();
  for (const char* word : {"true", "yes", "y", "on"}) {
    if (boost::iequals(value, word)) return true;
  }
  for (const char* word : {"false", "no", "n", "off"}) {
    if (boost::iequals(value, word)) return false;
  }
  refuse(fmt::format("{} must be true or false, not '{}'", what_, value));
}

int64_t YamlValue::integer(int64_t min, int64_t max) const {
  const auto value = parse_number<int64_t>(text());
  if (!value || *value < min || *value > max) {
    refuse(
        fmt::format("{} must be a whole number from {} to {}, not '{}'", what_, min, max, text()));
  }
  return *value;
}

double YamlValue::number(double min, double max) const {
  const auto value = parse_number<double>(text());
  if (value && *value >= min && *value <= max) return *value;
  refuse(fmt::format("{} must be a number from {:g} to {:g}, not '{}'", what_, min, max, text()));
}

std::string YamlValue::one_of(const std::vector<std::string>& choices) const {
  const std::string value = text();
  for (const std::string& choice : choices) {
    if (boost::iequals(choice, value)) return choice;
  }
  refuse(fmt::format("{} must be one of {}, not '{}'", what_, fmt::join(choices, ", "), value));
}

Result<> read_yaml(const std::string& text, std::string_view name, const YamlReader& reader) {
  try {
    const YamlTree tree(text);
    reader(YamlValue(tree, tree.root(), "the file", tree.root().line));
    return {};
  } catch (const YamlRefusal& refusal) {
    return fail("{}:{}: {}", name, refusal.line, refusal.what());
  }
}

Result<> read_yaml_file(const std::filesystem::path& path, const YamlReader& reader) {
  return read_file(path).and_then(
      [&](const std::string& text) { return read_yaml(text, path.string(), reader); });
}

}  // namespace fabricscope
