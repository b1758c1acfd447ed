#pragma once

#include <array>

#include "agent/doctor/facts.h"
#include "agent/doctor/finding.h"

namespace fabricscope::agent::doctor {

// Each finds one thing at least.
Findings check_config(const Facts& facts);
Findings check_devices(const Facts& facts);
Findings check_gids(const Facts& facts);
Findings check_traffic_class(const Facts& facts);
Findings check_memory_lock(const Facts& facts);
Findings check_reachability(const Facts& facts);
Findings check_clock(const Facts& facts);
Findings check_certificates(const Facts& facts);

struct Check {
  const char* name;
  Findings (*run)(const Facts&);
};

inline constexpr std::array kChecks = {
    Check{"config", check_config},
    Check{"devices", check_devices},
    Check{"gids", check_gids},
    Check{"traffic_class", check_traffic_class},
    Check{"memory_lock", check_memory_lock},
    Check{"reachability", check_reachability},
    Check{"clock", check_clock},
    Check{"certificates", check_certificates},
};

inline constexpr const char* kRunAsRoot = "run the doctor as root, or as the agent's user";
inline constexpr const char* kStartAgent = "`systemctl start fabricscope-agent`";

// For a check that has no NIC to look at, because of what `devices` found.
inline Finding without_nics() { return skipped("no NIC is fit to be checked", "see devices"); }

// For a check of what only verbs needs, on a host where no NIC uses that.
inline Finding without_verbs(const Facts& facts) {
  const auto uses_udp = [](const NicChoice& it) { return it.transport == wire::TRANSPORT_UDP; };
  if (std::ranges::none_of(facts.nics, uses_udp)) return without_nics();
  return skipped("no NIC uses verbs", "fine, if probes are meant to go over UDP");
}

}  // namespace fabricscope::agent::doctor
