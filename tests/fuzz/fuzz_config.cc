// YAML, as the config file of each daemon. Keys are read one by one, so that a wrong one does not
// hide the rest.

#include "agent/config.h"
#include "agent/probe/packet.h"
#include "analyzer/archive/retention_settings.h"
#include "analyzer/on_call/alert_settings.h"
#include "analyzer/recovery/policy.h"
#include "collector/config.h"
#include "tests/fuzz/targets.h"

namespace fabricscope::fuzz {
namespace {

// Readers open the files that a config names, and must find only those of the scratch folder.
bool names_other_folders(const YamlTree& tree) {
  std::set<const YamlTree::Node*> seen;
  std::vector<const YamlTree::Node*> pending = {&tree.root()};
  while (!pending.empty()) {
    const YamlTree::Node& node = *pending.back();
    pending.pop_back();
    if (!seen.insert(&node).second) continue;
    std::string_view before;
    for (const uint32_t id : tree.children(node)) {
      const std::string_view text = tree.scalar(tree.node(id));
      if ((before.ends_with("_file") || before.ends_with("_root") || before.ends_with("_dir")) &&
          text.find('/') != std::string_view::npos) {
        return true;
      }
      before = text;
      pending.push_back(&tree.node(id));
    }
  }
  return false;
}

void try_setting(const std::string& text, const std::string& part, const Setting& setting,
                 Reached& reached) {
  const auto result = read_yaml(text, "config", [&](const YamlValue& root) {
    const YamlValue value = root.at(setting.key);
    if (setting.read) return setting.read(value);
    const std::string given =
        setting.is_path ? (scratch_folder() / value.text()).string() : value.text();
    if (const auto parsed = setting.parse(given); !parsed) value.refuse(parsed.error().message);
  });
  if (!accepted(result, part + " " + setting.key, reached)) {
    require(result.error().message.starts_with("config:"), "a refusal names the file",
            result.error().message);
  }
}

void check_probes(const collector::ProbeOptions& probes) {
  require(!probes.sizes.empty(), "probes have a size");
  for (const uint32_t size : probes.sizes)
    require(size == 0 || size >= agent::kHeaderBytes, "a probe has room for its header");
}

}  // namespace

Reached fuzz_config(std::string_view input) {
  static const std::filesystem::path secret = write_scratch("secret", std::string(32, 'A'));
  const std::string text(input);
  Reached reached;
  std::set<std::string> keys;
  const auto document = read_yaml(text, "config", [&](const YamlValue& root) {
    for (const auto& [key, value] : root.members()) keys.insert(key);
  });
  if (!accepted(document, "yaml", reached) || names_other_folders(YamlTree(text))) return reached;

  const auto try_all = [&](const std::string& part, const std::vector<Setting>& settings) {
    for (const Setting& setting : settings) {
      if (keys.contains(setting.key)) try_setting(text, part, setting, reached);
    }
  };
  agent::Config of_agent;
  of_agent.daemon.config_file = secret;
  try_all("agent", agent::describe_program(of_agent).settings);
  collector::Config of_collector;
  of_collector.daemon.config_file = secret;
  try_all("collector", collector::describe_program(of_collector).settings);
  if (reached.contains("collector probes")) check_probes(of_collector.probes);
  const auto policy = [](const YamlValue& it) { recovery::read_policy(it, scratch_folder()); };
  const auto alerts = [](const YamlValue& it) {
    analyzer::read_alert_settings(it, scratch_folder());
  };
  try_all("analyzer", {yaml_setting("retention", archive::read_retention),
                       yaml_setting("recovery", policy), yaml_setting("alertmanager", alerts)});
  return reached;
}

}  // namespace fabricscope::fuzz
