// Whether probes will share the jobs' queues.
#include "agent/doctor/checks.h"

namespace fabricscope::agent::doctor {
namespace {

Finding judge_class(const Facts& facts, const NicChoice& nic) {
  const bool is_level = nic.transport == wire::TRANSPORT_INFINIBAND;
  const std::string value = is_level ? fmt::format("service level {}", nic.traffic_class)
                                     : fmt::format("traffic class {} (DSCP {})", nic.traffic_class,
                                                   nic.traffic_class >> 2);
  const char* key = is_level ? "service_level" : "traffic_class";
  const char* variable = is_level ? "NCCL_IB_SL" : "NCCL_IB_TC";
  if (nic.traffic_class_guessed) {
    return warning(
        value + " is a guess, so probes may miss the jobs' queues",
        fmt::format("set `{}` in the config to the jobs' {}, even if that is 0", key, variable));
  }
  const std::string seen = fmt::format("{}, from {}", value, nic.traffic_class_source);
  // What the device forces overrules what jobs ask for.
  const RdmaPort* port = facts.rdma_port_of(nic);
  const bool is_forced = !is_level && port != nullptr && port->forced_traffic_class;
  const NcclSettings& nccl = facts.inventory.nccl;
  std::optional<uint8_t> of_jobs = is_level ? nccl.service_level : nccl.traffic_class;
  if (is_forced) of_jobs = port->forced_traffic_class;
  // The two lowest bits of a class are ECN's, and choose no queue.
  const int shift = is_level ? 0 : 2;
  if (!of_jobs || *of_jobs >> shift == nic.traffic_class >> shift) return ok(seen);
  return warning(
      fmt::format("{}, but {} is {}", seen, is_forced ? "the device's tc/traffic_class" : variable,
                  *of_jobs),
      fmt::format("remove `{}` from the config, unless the jobs do use that value", key));
}

}  // namespace

Findings check_traffic_class(const Facts& facts) {
  Findings findings;
  for (const NicChoice& nic : facts.nics) {
    if (nic.transport != wire::TRANSPORT_UNSPECIFIED)
      add_for_nic(nic.port, judge_class(facts, nic), findings);
  }
  if (findings.empty()) findings.push_back(without_nics());
  return findings;
}

}  // namespace fabricscope::agent::doctor
