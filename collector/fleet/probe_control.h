#pragma once

#include <set>
#include <string>
#include <vector>

#include "common/base/result.h"
#include "common/base/time.h"
#include "proto/probe_control.pb.h"

// The probe keys and operators' pauses, which go into every plan. Each change is stored before any
// agent hears of it.
namespace fabricscope::collector {

// A key is replaced in three steps, so that no agent meets a packet that it cannot check: all learn
// the new one, then all send with it, and then all forget the old one.
Result<> begin_key_rotation(Time now, stored::ProbeControl& control);

// Takes a rotation to its next step, and ends pauses that are up. Agents cannot have heard of a
// step before `listening_since`. Returns whether anything changed.
bool advance_control(Time now, Time listening_since, stored::ProbeControl& control);

// `hosts` are as the topology spells them; none means all.
void pause_probes(Time now, const api::FleetOrder& order, const std::vector<std::string>& hosts,
                  stored::ProbeControl& control);
Result<> resume_probes(const std::vector<std::string>& hosts, stored::ProbeControl& control);

// The same as a plan needs it.
class PlanControl {
 public:
  explicit PlanControl(wire::ProbeKey key) : keys_{std::move(key)} {}
  explicit PlanControl(const stored::ProbeControl& control);

  // Whether a pause has the agent by name.
  bool names(const std::string& agent) const { return paused_.contains(agent); }
  bool is_paused(const std::string& agent) const { return all_paused_ || paused_.contains(agent); }
  bool has_the_keys_of(const PlanControl& other) const;
  void complete(const std::string& agent, wire::Plan& plan) const;

 private:
  std::vector<wire::ProbeKey> keys_;  // the one to send with is first
  bool all_paused_ = false;
  std::set<std::string> paused_;
};

}  // namespace fabricscope::collector
