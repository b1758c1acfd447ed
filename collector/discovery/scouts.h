#pragma once

#include <functional>
#include <map>
#include <random>
#include <set>
#include <string>
#include <vector>

#include "common/base/time.h"
#include "common/fabric/ids.h"
#include "proto/agent.pb.h"

namespace fabricscope::collector {

struct ScoutOptions {
  // Half go to NICs of the same name, which on separate rails or planes are the only ones in reach.
  uint32_t flows_per_nic = 16;
  uint32_t most_answered = 32;
  Duration probe_interval = 500ms;
  // Scouts that reach nobody are replaced after this, then twice this, and so on.
  Duration first_round = 10s;
  Duration last_round = 5min;
  // After this many rounds the NIC is likely on a network of its own.
  uint32_t eager_rounds = 3;
  uint32_t flows_when_alone = 4;
  // A NIC is placed once this many of its legs are traced, or all that can be, or after `patience`.
  uint32_t enough_traces = 12;
  Duration patience = 60s;
  // Parts of the fabric that have not reached each other may only have been waiting for their
  // spines.
  Duration bridging_round = 1min;
  uint32_t flows_per_island = 4;
  // Nothing is known of the switches yet. This many NICs under one is the usual worst.
  uint32_t nics_per_switch = 64;
  double trace_packets_per_switch = 100;
};

// The flows of NICs that are not in the topology yet. They find out whom a NIC reaches and by what
// way. One that reaches nobody is no sign of a fault, so the analyzer never hears of them.
class Scouts {
 public:
  // The names of a leg's two NICs.
  struct Ends {
    std::string src;
    std::string dst;
  };

  explicit Scouts(uint64_t seed, ScoutOptions options = {}) : random_(seed), options_(options) {}

  static bool is_scout(FlowId id) { return (number(id) & kScoutBit) != 0; }

  // The host's NICs that can probe, and for each whether it is waiting for a place.
  void set_nics(const std::string& host, const std::vector<std::pair<wire::Nic, bool>>& nics);
  // Both give nothing for a flow that has gone, or that is not this host's to speak for.
  std::optional<Ends> on_delivery(Time now, const std::string& host, FlowId id);
  std::optional<Ends> on_trace(Time now, const std::string& host, const wire::Trace& trace);
  // Call every second. Returns the NICs that have become ready to be placed.
  std::vector<std::string> review(Time now);

  // The same. While placed NICs are on several islands, a few scouts go from each to the others.
  void bridge_islands(Time now, const std::function<uint32_t(const std::string&)>& island_of);

  // The hosts whose scouts have changed since the last call.
  std::set<std::string> take_touched() { return std::exchange(touched_, {}); }
  bool involves(const std::string& host) const { return flows_by_host_.contains(host); }
  size_t waiting() const { return waiting_.size(); }
  // Requires a plan that lists the host's NICs.
  void add_to_plan(const std::string& host, wire::Plan& plan) const;

 private:
  static constexpr uint64_t kScoutBit = uint64_t{1} << 62;

  struct Scout {
    std::array<std::string, 2> nics;  // the prober, and the responder
    std::array<uint16_t, 2> source_ports;
    bool bridging = false;
    bool delivered = false;
    std::array<bool, 2> traced{};
  };
  struct Known {
    wire::Nic nic;
    std::set<FlowId> flows;
    uint32_t answered = 0;
  };
  struct Waiting {
    uint32_t rounds = 0;
    Time round_ends;
    std::optional<Time> reached_at;
    bool ready = false;
  };
  // The NICs that speak one transport and IP version, by port name, and all of them under "".
  using Peers =
      std::map<std::tuple<wire::Transport, bool, std::string>, std::vector<const std::string*>>;

  void mark_delivered(Time now, Scout& scout);
  bool is_ready(Time now, const std::string& name, const Waiting& waiting) const;
  void fill(Time now, const std::string& name, const Waiting& waiting, Peers& peers);
  Peers list_peers() const;
  Scout& add(Time now, const std::string& src, const std::string& dst);
  // Those of a NIC's flows for which `goes(scout)`.
  template <class Goes>
  void retire(const std::string& name, Goes goes);

  std::mt19937_64 random_;
  ScoutOptions options_;
  std::map<std::string, Known> nics_;
  std::map<std::string, Waiting> waiting_;
  std::map<FlowId, Scout> flows_;
  std::map<std::string, std::set<FlowId>> flows_by_host_;
  std::set<std::string> touched_;
  uint64_t last_id_ = 0;
  Time bridged_at_;
};

}  // namespace fabricscope::collector
