#include "agent/switches/profile.h"

#include <algorithm>
#include <cmath>

#include <boost/algorithm/string/split.hpp>

#include "agent/switches/built_in_profiles.h"
#include "common/base/text.h"

namespace fabricscope::agent {
namespace {

using Hole = NamePattern::Hole;
using Role = Rule::Role;

NamePattern pattern_in(const YamlValue& value, std::string_view text) {
  auto pattern = NamePattern::parse(text);
  if (!pattern) value.refuse(pattern.error().message);
  return std::move(*pattern);
}

// A key's value may hold a slash, as in "interface[name=Ethernet1/1]".
std::vector<PathElement> read_path(const YamlValue& value) {
  const std::string whole = value.text();
  std::string_view text = whole;
  if (text.starts_with('/')) text.remove_prefix(1);
  std::vector<PathElement> path;
  do {
    PathElement& element = path.emplace_back();
    element.name = text.substr(0, text.find_first_of("/["));
    text.remove_prefix(element.name.size());
    while (text.starts_with('[')) {
      const size_t equals = text.find('=');
      const size_t close = text.find(']');
      if (close == std::string_view::npos || equals > close) break;
      element.keys.emplace(text.substr(1, equals - 1), text.substr(equals + 1, close - equals - 1));
      text.remove_prefix(close + 1);
    }
    if (element.name.empty() || !(text.empty() || text.starts_with('/'))) {
      value.refuse(fmt::format("'{}' is not a path such as /a/b[name=c]/d", whole));
    }
    text.remove_prefix(text.empty() ? 0 : 1);
  } while (!text.empty());
  return path;
}

void read_what(const YamlValue& value, Rule& rule) {
  const std::map<std::string, Role> roles = {
      {"port_name", Role::kPortName},   {"transceiver", Role::kTransceiver},
      {"module", Role::kModule},        {"module_lanes", Role::kModuleLanes},
      {"cleared_at", Role::kClearedAt}, {"changed_at", Role::kChangedAt},
      {"alias", Role::kAlias}};
  const std::string name = value.text();
  if (roles.contains(name)) {
    rule.role = roles.at(name);
  } else if (const auto metric = metric_named(name)) {
    rule.metric = *metric;
  } else {
    std::vector<std::string> known;
    for (const MetricInfo& it : all_metrics()) known.push_back(name_of(it.id));
    for (const auto& it : roles) known.push_back(it.first);
    value.refuse(fmt::format("there is no metric '{}'{}", name, suggestion(name, known)));
  }
}

// Returns whether the row has an index.
bool read_oid(const YamlValue& entry, Rule& rule) {
  const YamlValue value = entry.at("oid");
  const std::string text = value.text();
  const size_t row = std::min(text.find(".{"), text.size());
  const size_t first = text.starts_with('.') && row > 0 ? 1 : 0;
  std::vector<std::string> parts;
  boost::split(parts, text.substr(first, row - first), [](char c) { return c == '.'; });
  for (const std::string& part : parts) {
    const auto number = parse_number<uint32_t>(part);
    if (!number || parts.size() < 2 || parts.size() > 100) {
      value.refuse(fmt::format("'{}' is not an OID in numbers", text));
    }
    rule.oid.push_back(*number);
  }
  if (const auto entity = entry.find("entity")) {
    rule.entity = pattern_in(*entity, entity->text());
    if (!rule.entity->has(Hole::kPort)) entity->refuse("'entity' must hold {port}");
    if (row < text.size()) value.refuse("with 'entity', the OID is numbers alone");
    return rule.entity->has(Hole::kIndex);
  }
  rule.indexed = text.substr(row) == ".{port}.{index}";
  if (!rule.indexed && text.substr(row) != ".{port}") {
    value.refuse("the OID must end with .{port} or .{port}.{index}");
  }
  return rule.indexed;
}

// Returns whether the leaf has an index.
bool read_leaf(const YamlValue& value, Rule& rule, Profile& profile) {
  for (const PathElement& element : read_path(value)) {
    rule.path.push_back(pattern_in(value, element.name));
    for (const auto& [name, key] : element.keys) {
      rule.path.push_back(pattern_in(value, key));
      if (std::count(profile.key_names.begin(), profile.key_names.end(), name) == 0) {
        profile.key_names.push_back(name);
      }
    }
  }
  const auto has = [&](Hole hole) {
    return std::any_of(rule.path.begin(), rule.path.end(),
                       [&](const NamePattern& it) { return it.has(hole); });
  };
  if (has(Hole::kPort) == has(Hole::kModule)) value.refuse("the path must hold {port} or {module}");
  if (!rule.path.back().is_fixed_but_for_digits()) {
    value.refuse("the last part of the path may hold only {index}");
  }
  return has(Hole::kIndex);
}

void read_conversion(const YamlValue& entry, Rule& rule) {
  const bool count = rule.role == Role::kMetric && is_count(rule.metric);
  if (const auto it = entry.find("first_index")) {
    rule.first_index = static_cast<uint32_t>(it->integer(0, MetricKey::kMostIndex));
  }
  if (const auto it = entry.find("scale")) {
    rule.scale = count ? static_cast<double>(it->integer(1, 1'000'000)) : it->number(1e-12, 1e12);
  }
  if (const auto it = entry.find("true_if")) {
    if (count) it->refuse("true_if is for a level such as up, and not for a count");
    for (const YamlValue& word : it->items("a value")) rule.true_if.push_back(word.text());
  }
}

Rule read_rule(const YamlValue& entry, Profile& profile) {
  const bool snmp = profile.protocol == "snmp";
  std::vector<std::string> keys = {"metric", "index",   "first_index",
                                   "scale",  "true_if", snmp ? "oid" : "path"};
  if (snmp) keys.emplace_back("entity");
  entry.expect_keys(keys);
  Rule rule;
  read_what(entry.at("metric"), rule);
  const bool for_gnmi =
      rule.role == Role::kAlias || rule.role == Role::kModule || rule.role == Role::kModuleLanes;
  if (snmp ? for_gnmi : rule.role == Role::kPortName) {
    entry.refuse(
        fmt::format("{} is only for {}", entry.at("metric").text(), snmp ? "gNMI" : "SNMP"));
  }
  const bool indexed = snmp ? read_oid(entry, rule) : read_leaf(entry.at("path"), rule, profile);
  if (const auto it = entry.find("index")) {
    rule.index = static_cast<uint8_t>(it->integer(0, MetricKey::kMostIndex));
  }
  if ((indexed || rule.index) &&
      (rule.role != Role::kMetric || info_of(rule.metric).index == nullptr)) {
    entry.refuse(fmt::format("{} has no priority, lane or queue", entry.at("metric").text()));
  }
  read_conversion(entry, rule);
  return rule;
}

Subscription read_subscription(const YamlValue& entry) {
  entry.expect_keys({"path", "target", "origin", "optional", "slow", "by_alias"});
  Subscription subscription{entry.at("path").text(), read_path(entry.at("path"))};
  if (const auto it = entry.find("target")) subscription.target = it->text();
  if (const auto it = entry.find("origin")) subscription.origin = it->text();
  if (const auto it = entry.find("optional")) subscription.optional = it->boolean();
  if (const auto it = entry.find("slow")) subscription.slow = it->boolean();
  if (const auto it = entry.find("by_alias")) subscription.by_alias = it->boolean();
  return subscription;
}

std::vector<Subscription> read_survey(const YamlValue& list) {
  std::vector<Subscription> survey;
  for (const YamlValue& it : list.items("a subscription")) {
    it.expect_keys({"path", "target", "origin"});
    survey.push_back(read_subscription(it));
  }
  return survey;
}

void read_profile(const YamlValue& entry, Profile& profile) {
  std::vector<std::string> keys = {"name", profile.protocol.empty() ? "protocol" : "extends",
                                   "read"};
  if (profile.protocol.empty()) {
    if (!entry.find("protocol")) entry.refuse("a profile needs 'protocol' or 'extends'");
    profile.protocol = entry.at("protocol").one_of({"snmp", "gnmi"});
  }
  if (profile.protocol == "infiniband") entry.refuse("InfiniBand has no paths or OIDs to extend");
  if (profile.protocol == "gnmi") keys.insert(keys.end(), {"subscribe", "survey", "encoding"});
  entry.expect_keys(keys);
  profile.name = entry.at("name").text();
  if (const auto list = entry.find("read")) {
    std::vector<Rule> rules;
    for (const YamlValue& it : list->items("a rule")) rules.push_back(read_rule(it, profile));
    profile.rules.insert(profile.rules.begin(), rules.begin(), rules.end());
  }
  if (const auto list = entry.find("subscribe")) {
    for (const YamlValue& it : list->items("a subscription")) {
      profile.subscriptions.push_back(read_subscription(it));
    }
  }
  if (const auto list = entry.find("survey")) profile.survey = read_survey(*list);
  if (const auto it = entry.find("encoding")) {
    profile.encoding = it->one_of({"json_ietf", "json", "proto"});
  }
  const bool gnmi = profile.protocol == "gnmi";
  if (gnmi && std::all_of(profile.subscriptions.begin(), profile.subscriptions.end(),
                          [](const Subscription& it) { return it.optional; })) {
    entry.refuse("a gNMI profile needs a subscription that is not optional");
  }
  if (!gnmi && std::none_of(profile.rules.begin(), profile.rules.end(),
                            [](const Rule& it) { return it.role == Role::kPortName; })) {
    entry.refuse("an SNMP profile needs a port_name, or to extend one that has it");
  }
}

}  // namespace

Profiles::Profiles() {
  profiles_["infiniband"] = std::make_shared<Profile>(Profile{"infiniband", "infiniband"});
  for (const char* text : kBuiltInProfiles) {
    read_yaml(text, "a built-in profile", [&](const YamlValue& root) {
      add(root.at("profiles"));
    }).or_else([](const Error& error) { throw std::logic_error(error.message); });
  }
}

void Profiles::add(const YamlValue& list) {
  for (const YamlValue& entry : list.items("a profile")) {
    Profile profile;
    if (const auto base = entry.find("extends")) profile = *named(*base);
    read_profile(entry, profile);
    profiles_[entry.at("name").text()] = std::make_shared<Profile>(std::move(profile));
  }
}

std::shared_ptr<const Profile> Profiles::named(const YamlValue& name) const {
  std::vector<std::string> known;
  for (const auto& it : profiles_) known.push_back(it.first);
  return profiles_.at(name.one_of(known));
}

}  // namespace fabricscope::agent
