#include "common/config/yaml.h"

#include <algorithm>
#include <map>
#include <stdexcept>

#include <boost/algorithm/string/predicate.hpp>
#include <fmt/format.h>
#include <yaml-cpp/depthguard.h>
#include <yaml-cpp/yaml.h>

#include "common/base/files.h"
#include "common/base/text.h"

namespace fabricscope {
namespace {

// Unwinds from an accessor to read_yaml, and never leaves this file.
struct Refusal : std::runtime_error {
  Refusal(int line, const std::string& cause) : std::runtime_error(printable(cause)), line(line) {}
  int line;
};

int line_of(const YAML::Node& node) { return std::max(1, node.Mark().line + 1); }

// YAML allows a lone carriage return as a line break, but yaml-cpp does not know it.
std::string with_newlines(std::string text) {
  if (text.find('\n') == std::string::npos && text.find('\0') == std::string::npos) {
    std::replace(text.begin(), text.end(), '\r', '\n');
  }
  return text;
}

// The usual causes of a syntax error are invisible.
std::string_view syntax_hint(const std::string& text) {
  if (text.find("\xc2\xa0") != std::string::npos) return "; the file holds non-breaking spaces";
  if (text.find("\n\t") != std::string::npos) return "; YAML cannot be indented with tabs";
  return "";
}

}  // namespace

YamlValue::YamlValue(const YAML::Node& node, std::string what, int line)
    : node_(std::make_shared<YAML::Node>(node)), what_(std::move(what)), line_(line) {}

void YamlValue::refuse(const std::string& cause) const { throw Refusal(line_, cause); }

void YamlValue::expect_keys(const std::vector<std::string>& known) const {
  if (node_->IsNull()) return;
  if (!node_->IsMap()) refuse(fmt::format("{} must be a mapping of keys to values", what_));
  std::map<std::string, int> seen;
  for (const auto& entry : *node_) {
    const std::string key = entry.first.Scalar();
    const int line = line_of(entry.first);
    if (std::find(known.begin(), known.end(), key) == known.end()) {
      std::string hint = suggestion(key, known);
      if (hint.empty()) hint = fmt::format("; the keys are {}", list_of(known, known.size()));
      throw Refusal(line, fmt::format("unknown key '{}' in {}{}", key, what_, hint));
    }
    if (const auto [first, fresh] = seen.emplace(key, line); !fresh) {
      throw Refusal(line, fmt::format("duplicate key '{}', first on line {}", key, first->second));
    }
  }
}

std::optional<YamlValue> YamlValue::find(std::string_view key) const {
  if (!node_->IsMap()) return std::nullopt;
  for (const auto& entry : *node_) {
    if (entry.first.Scalar() != key) continue;
    // An empty value has no position of its own.
    const int line = line_of(entry.second.IsNull() ? entry.first : entry.second);
    return YamlValue(entry.second, fmt::format("'{}'", key), line);
  }
  return std::nullopt;
}

YamlValue YamlValue::at(std::string_view key) const {
  auto value = find(key);
  if (!value) refuse(fmt::format("{} lacks the key '{}'", what_, key));
  return *value;
}

std::vector<YamlValue> YamlValue::items(std::string_view what) const {
  if (node_->IsNull()) return {};
  if (!node_->IsSequence()) refuse(fmt::format("{} must be a list", what_));
  std::vector<YamlValue> items;
  items.reserve(node_->size());
  for (const auto& item : *node_) items.emplace_back(item, std::string(what), line_of(item));
  return items;
}

bool YamlValue::is_null() const { return node_->IsNull(); }

std::string YamlValue::text() const {
  if (node_->IsMap() || node_->IsSequence()) {
    refuse(fmt::format("{} must be a single value, not a list or a mapping", what_));
  }
  const std::string_view value = trim(node_->Scalar());
  if (value.empty()) refuse(fmt::format("{} is empty", what_));
  return std::string(value);
}

bool YamlValue::boolean() const {
  bool value = false;
  if (!YAML::convert<bool>::decode(*node_, value)) {
    refuse(fmt::format("{} must be true or false, not '{}'", what_, text()));
  }
  return value;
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
    std::vector<YAML::Node> documents = YAML::LoadAll(with_newlines(text));
    std::erase_if(documents, [](const YAML::Node& document) { return document.IsNull(); });
    if (documents.size() > 1) {
      throw Refusal(line_of(documents[1]), "a second document begins here; a file holds one");
    }
    const YAML::Node root = documents.empty() ? YAML::Node() : documents.front();
    reader(YamlValue(root, "the file", line_of(root)));
    return {};
  } catch (const Refusal& refusal) {
    return fail("{}:{}: {}", name, refusal.line, refusal.what());
  } catch (const YAML::DeepRecursion& error) {
    return fail("{}:{}: lists or mappings are nested too deeply", name, error.mark.line + 1);
  } catch (const YAML::Exception& error) {
    return fail("{}:{}: not valid YAML: {}{}", name, error.mark.line + 1, printable(error.msg),
                syntax_hint(text));
  }
}

Result<> read_yaml_file(const std::filesystem::path& path, const YamlReader& reader) {
  return read_file(path).and_then(
      [&](const std::string& text) { return read_yaml(text, path.string(), reader); });
}

}  // namespace fabricscope
