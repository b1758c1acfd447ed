#pragma once

#include <filesystem>
#include <optional>
#include <string>
#include <vector>

#include "common/base/time.h"
#include "common/config/yaml.h"

namespace fabricscope::recovery {

// What a hook does, which decides the guards that it must pass and how it is undone.
namespace effect {
inline constexpr const char* kDisable = "disable";  // takes a link or a switch out of the fabric
inline constexpr const char* kDrain = "drain";      // keeps new jobs off a host
inline constexpr const char* kNotify = "notify";    // takes nothing out of service
}  // namespace effect

struct Webhook {
  std::string url;
  // Read for each call, so that it can be changed while the analyzer runs.
  std::filesystem::path secret_file;
  std::filesystem::path ca_file;
};

struct Hook {
  std::string name;
  std::string effect = effect::kDisable;
  bool live = false;

  std::vector<std::string> kinds;
  std::vector<std::string> components;  // empty for all
  double min_confidence = 0.99;
  // Long enough for counters to tell congestion from a bad cable, and for a mass event to show.
  Duration lasting = 60s;
  bool approval = false;

  std::vector<std::string> command;
  std::vector<std::string> undo_command;
  std::optional<Webhook> webhook;
  std::string missing;  // a program of those, given by its path, that was not there to be run
  Duration timeout = 30s;
  uint32_t attempts = 3;

  bool can_undo() const { return webhook || !undo_command.empty(); }
};

struct Limits {
  double min_uplink_share = 0.5;
  // By default ten links or 0.5% of the cables, as NVIDIA's UFM has it, and two hosts or 2%.
  std::optional<uint32_t> max_links_out;
  std::optional<uint32_t> max_hosts_out;
  uint32_t max_switches_out = 1;
  uint32_t max_actions_per_hour = 10;
  Duration cooldown = 10min;
  // A mass event is this many new faults, or three that together hold this share of the cables.
  uint32_t breaker_faults = 20;
  double breaker_share = 0.2;
};

// The `recovery` section of the analyzer's config.
struct Policy {
  bool live = false;
  std::vector<Hook> hooks;
  Limits limits;
  Duration probation = 3min;
  Duration first_trial_after = 3min;

  // Null if there is none.
  const Hook* find(std::string_view name) const;
};

inline const char* mode_name(bool live) { return live ? "live" : "dry_run"; }

// Relative paths start from `folder`.
Policy read_policy(const YamlValue& section, const std::filesystem::path& folder);

// The key in a webhook's secret file, which holds `whsec_` and then base64.
Result<std::string> read_webhook_key(const std::filesystem::path& path);

}  // namespace fabricscope::recovery
