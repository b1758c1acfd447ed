#pragma once

#include <deque>
#include <map>
#include <set>
#include <string>
#include <utility>

#include "collector/planning/nic_pool.h"
#include "common/base/result.h"
#include "common/base/time.h"
#include "proto/log.pb.h"

namespace fabricscope::collector {

// Why a registration is malformed; nothing when it is sound.
std::optional<std::string> registration_problem(const wire::Registration& registration);

// The agents, under the topology's names for them, and whether each is still to be planned for.
class Registry {
 public:
  // Longer than the analyzer waits to call an agent silent, so that peers' probes can still show
  // whether the host is alive.
  static constexpr Duration kKeepSilentFor = 60s;
  // Long enough for a restart.
  static constexpr Duration kKeepStoppedFor = 20s;
  // An agent that the topology lacks is most likely a mistyped name.
  static constexpr Duration kForgetStrangersAfter = 10min;

  struct Entry {
    wire::AgentRecord brief;  // without the NICs, which as messages take ten times the room
    std::string serialized;   // the whole registration
    std::optional<DeviceId> host;
    Time active_until;
    bool active = false;
    std::deque<Duration> transit_times;  // our clock at arrival less the agent's at sending

    wire::Registration registration() const;
    wire::AgentRecord record() const;
    // The same once it has been serialized.
    wire::AgentRecord sealed_record() const;
    void set_registration(const wire::Registration& registration);
  };

  explicit Registry(const Topology& topology) : topology_(topology) {}

  // Returns the entry if the registration is news. Refuses a second agent under one name.
  Result<const Entry*> enrol(Time now, const wire::Registration& registration);
  void restore(const wire::AgentRecord& record);
  void on_report(Time now, const wire::Report& report);
  // What to add to the agent's times to get ours, given a batch that it sent at `sent_at`.
  Duration clock_offset(Time now, const std::string& agent, Time sent_at);
  // The median of what the live agents' clocks show; nothing if none has reported.
  std::optional<Time> agents_time(Time now) const;
  // Our clock has been stepped forward, and theirs have not.
  void on_clock_step(Duration step);

  // Whether nearly all agents have fallen silent together since `since`, which puts the fault with
  // the collector's own network.
  bool is_cut_off(Time now, Time since) const;
  // How many that were still waited for have been heard again since the last call.
  size_t take_returns() { return std::exchange(returns_, 0); }
  // Nobody could be heard for this long, so it counts against no agent.
  void forgive(Time now, Duration deaf_for);
  // Returns the agents that have come, gone, changed or been forgotten since the last call.
  std::set<std::string> refresh(Time now);
  ActiveNics active_nics(const Entry& entry) const;
  // Whether it is running and has not missed two reports.
  static bool is_live(const Entry& entry, Time now);

  const std::map<std::string, Entry>& agents() const { return agents_; }

 private:
  Entry* find(const std::string& agent);
  void hear(Time now, Entry& entry);

  const Topology& topology_;
  std::map<std::string, Entry> agents_;
  std::set<std::string> changed_;
  size_t returns_ = 0;
};

}  // namespace fabricscope::collector
