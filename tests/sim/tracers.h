#pragma once

#include <array>
#include <tuple>
#include <vector>

#include "tests/sim/traffic.h"

namespace fabricscope::sim {

// How switches answer packets that expire in them.
struct TraceReplies {
  // Shares of the switches that never answer, and that answer only so many times a second.
  double silent = 0;
  double rate_limited = 0;
  double limit = 10;
};

// The tracing of every NIC, packet by packet. Finished traces go into their hosts' reports.
class Tracers {
 public:
  struct Target {
    uint64_t flow = 0;
    uint32_t slot = 0;
    uint32_t serial = 0;
    uint8_t leg = 0;
    uint8_t switches = 0;
    // Only a lookup has one. It is traced once, and its `slot` is its peer's port.
    uint16_t source_port = 0;

    bool operator==(const Target&) const = default;
  };

  Tracers(const Topology& topology, Machines& machines, Routing& routing, Links& links,
          Traffic& traffic, const TraceReplies& replies, Dice dice);

  // Keeps what it knows of the targets that stay.
  void set_targets(uint32_t nic, const std::vector<Target>& targets, Duration interval);
  void look_up(PortId from, const wire::Lookup& lookup);
  // The NIC has been opened anew, and knows no path.
  void forget(uint32_t nic);
  // Sends what is due from `from` up to the traffic's time.
  void advance(Time from);

  // Of the planned legs, those with a trace in some report.
  double traced_share() const;

 private:
  static constexpr uint32_t kNoReply = ~0U;

  struct Trace {
    Target target;
    Time due;  // Time::max() while it is under way
    Time finished_at;
    uint32_t result = 0;  // a digest of the last hops; 0 before the first
    uint32_t retry_seconds = 0;
    bool asked = false;  // by the plan
    bool lossy = false;

    // Among those that are due: what somebody is waiting for, then new legs, then refreshes.
    auto rank(Time now) const {
      return due > now ? std::tuple(true, true, true, due)
                       : std::tuple(false, !asked && !lossy, result != 0 && !asked, due);
    }
  };
  struct Progress {
    Target target;
    Time due;
    std::array<uint32_t, 8> hops{};  // ports
    uint8_t known = 0;
    uint8_t attempts = 0;
  };
  struct Tracer {
    std::vector<Trace> traces;
    std::vector<Progress> under_way;
    Duration interval{};
    Time next_send;
  };
  struct Replier {
    double limit = 0;
    double asked_before = 0;  // in the last whole second
    double asked = 0;
  };

  void retrace(uint32_t nic, uint32_t slot);
  Time act(uint32_t nic, Time now);
  uint32_t send(uint32_t nic, const Progress& progress, Time now);
  void finish(uint32_t nic, const Progress& progress, Time now);
  void write(Host& host, const Progress& progress, bool replaces) const;

  const Topology& topology_;
  Machines& machines_;
  Routing& routing_;
  Links& links_;
  Traffic& traffic_;
  Dice dice_;
  std::vector<Tracer> tracers_;
  std::vector<Time> wakeups_;
  std::vector<Replier> repliers_;  // by device
};

}  // namespace fabricscope::sim
