#pragma once

#include <map>
#include <set>
#include <string>
#include <vector>

#include "collector/discovery/discovery.h"
#include "collector/registry.h"

namespace fabricscope::collector {

// Which poller reads which switch. Each switch of the topology file, or with no file any, goes to
// one of the live agents that are set up for it, as does each InfiniBand subnet. A poller that
// comes or goes moves only its own share.
class SwitchRoster {
 public:
  // A poller may have a wrong password, or no route, where another has not.
  static constexpr Duration kHandOnAfter = 60s;
  // Once every poller has failed, the fault is more likely the switch's.
  static constexpr Duration kHandOnAgainAfter = 5min;

  SwitchRoster(const Discovery& discovery, const Registry& registry)
      : discovery_(discovery), registry_(registry) {}

  // The agent has come, gone or registered anew. Agents go by the registry's names.
  void on_change(const std::string& agent);
  void on_report(Time now, const std::string& agent, const wire::CounterReport& report);
  // Keeps what another has learned of which pollers fail.
  void take_over(const SwitchRoster& earlier) { duties_ = earlier.duties_; }
  // Returns the agents whose share has changed.
  std::set<std::string> assign(Time now);

  std::vector<std::string> switches_of(const std::string& agent) const;

 private:
  struct Duty {
    std::string poller;
    std::optional<Time> failing_since;
    std::map<std::string, Time> given_up_at;  // by poller
  };

  bool is_wanted(const std::string& name, const wire::Registration& poller) const;
  std::map<std::string, std::string> choose() const;

  const Discovery& discovery_;
  const Registry& registry_;
  std::map<std::string, bool> pollers_;  // whether each is live
  std::map<std::string, Duty> duties_;   // by switch
  bool outdated_ = false;
};

}  // namespace fabricscope::collector
