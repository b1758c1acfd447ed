#pragma once

#include <array>

namespace fabricscope::analyzer {

inline constexpr std::array kIncidentKinds = {
    "packet_loss",    "black_hole",          "link_down",  "link_flap",
    "latency",        "corruption",          "congestion", "pfc_storm",
    "degraded_port",  "misconfiguration",    "miscabling", "agent_silent",
    "host_stall",     "straggler",           "job_hang",   "hash_polarization",
    "flow_collision", "routing_polarization"};

}  // namespace fabricscope::analyzer
