#pragma once

#include <filesystem>
#include <map>
#include <set>

#include "common/config/yaml.h"

namespace fabricscope::analyzer {

// The `alertmanager` section of the analyzer's config.
struct AlertSettings {
  // Every member of the cluster, with no slash at the end. They hold no secret.
  std::vector<std::string> urls;
  std::set<std::string> severities{"page", "ticket"};
  std::map<std::string, std::string> labels;
  std::string page_url;
  std::string runbook_url;

  std::filesystem::path ca_file;
  std::string user;  // with it, the secret is a password, and without it a bearer token
  std::filesystem::path secret_file;
};

AlertSettings read_alert_settings(const YamlValue& section, const std::filesystem::path& folder);

// Read at each use, so that it can be replaced without a reload.
Result<std::string> read_alert_secret(const std::filesystem::path& path);

}  // namespace fabricscope::analyzer
