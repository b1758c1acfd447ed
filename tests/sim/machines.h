#pragma once

#include <map>
#include <optional>
#include <vector>

#include "common/base/time.h"
#include "common/fabric/ids.h"
#include "proto/agent.pb.h"
#include "tests/sim/dice.h"

namespace fabricscope::sim {

// DSCP 26 with ECN, as RoCE is commonly set up.
inline constexpr uint8_t kTrafficClass = 106;
inline constexpr uint32_t kFullPayloadBytes = 4096;
// Packets that wait for a stalled agent before the rest are dropped.
inline constexpr uint32_t kReceiveQueue = 256;
// An agent sends on this beat of its own clock.
inline constexpr Duration kBeat = 20ms;

// The true state of one NIC, and what its agent has counted on it in this period.
struct Nic {
  PortId port{};
  uint32_t host = 0;
  uint32_t max_payload_bytes = kFullPayloadBytes;
  // How many faults deny it each of these.
  int no_carrier = 0;
  int no_gid = 0;
  int no_route = 0;

  bool open = false;
  bool stalled = false;
  wire::Nic::Trouble trouble = wire::Nic::TROUBLE_UNSPECIFIED;
  uint64_t epoch = 0;
  uint32_t vouch = 0;
  Time listening_since;
  uint32_t queued = 0;  // probes that have arrived during a stall

  uint32_t refused = 0;
  uint32_t overruns = 0;
  uint32_t burst_probes = 0;
  std::map<uint64_t, wire::Receipt> receipts;  // by flow

  bool awake() const { return open && !stalled; }
  uint32_t fingerprint() const { return static_cast<uint32_t>(mix(epoch, number(port))); }
};

// One host and its agent. Times are true ones; `skew` is added on the way into a report.
struct Host {
  DeviceId device{};
  std::vector<uint32_t> nics;  // in the order of a plan's ports
  Duration skew{};
  uint32_t delay_ns = 0;  // its share of a probe's host delay

  uint32_t stops = 0;  // how many causes keep the agent from running
  std::optional<Time> stalled_since;
  Time stalled_until;
  Time reports_held_until;
  Time bursts_until;

  uint64_t epoch = 0;
  uint64_t openings = 0;
  uint64_t plan_version = 0;
  std::vector<uint32_t> probed;  // flows' slots, in the plan's order
  std::vector<uint32_t> answered;

  uint64_t reports = 0;
  Time period_start;
  wire::Report period;
  uint32_t first_traces = 0;  // in `period`
  wire::ReportBatch spool;

  bool awake() const { return stops == 0 && !stalled_since; }
};

// What decides when a host next reports. It is apart from Host because every step reads them all.
struct ReportClock {
  Time urgent_from = Time::max();
  Time routine_at = Time::max();
  bool has_news = false;
  // A flow that it answers has just fallen silent. Unlike news, this lapses after a step.
  bool hurried = false;
};

struct Machines {
  std::vector<Host> hosts;
  std::vector<ReportClock> clocks;  // by host
  std::vector<Nic> nics;
  std::vector<uint32_t> sends;        // by NIC, in this period
  std::vector<uint32_t> nic_of_port;  // by port; meaningless for a switch's
  std::vector<uint32_t> host_of_device;
};

}  // namespace fabricscope::sim
