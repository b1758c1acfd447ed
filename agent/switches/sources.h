#pragma once

#include <memory>

#include "agent/counters/source.h"
#include "agent/switches/switch_config.h"

namespace fabricscope::agent {

// None of these touches the network, or a file, before its first `read`.
std::unique_ptr<Source> make_snmp_source(SwitchConfig config);
// The switch is asked for a sample every `interval`.
std::unique_ptr<Source> make_gnmi_source(SwitchConfig config, Duration interval);
std::unique_ptr<Source> make_infiniband_source(SwitchConfig config);
std::unique_ptr<Source> make_subnet_source(const SwitchConfig& config);

inline std::unique_ptr<Source> make_switch_source(const SwitchConfig& config, Duration interval) {
  if (config.profile->protocol == "snmp") return make_snmp_source(config);
  if (config.profile->protocol == "gnmi") return make_gnmi_source(config, interval);
  return config.is_subnet ? make_subnet_source(config) : make_infiniband_source(config);
}

}  // namespace fabricscope::agent
