#pragma once

#include <deque>
#include <map>
#include <random>
#include <set>

#include "agent/agent.h"
#include "common/fabric/routes.h"

namespace fabricscope::testing {

// Packets between transports, in no time at all: each switch hashes a packet onto one of its
// shortest ways, and each link may drop it. A switch with no way to the destination drops it too.
class Network {
 public:
  static constexpr int64_t kLinkNs = 1'000;
  static constexpr int64_t kTurnaroundNs = 50'000;

  struct Packet {
    PortId from;
    uint16_t source_port;
    size_t size;
    uint8_t traffic_class;
  };
  // The chance that a link drops a packet.
  using Loss = std::function<double(const Packet&)>;

  Network(const Topology& topology, uint64_t seed) : topology_(topology), random_(seed) {}

  Result<std::unique_ptr<agent::Transport>> open(PortId nic);
  bool drops(LinkId link, const Packet& packet);
  bool has_mail(DeviceId host) const;
  // The way that a packet would take now.
  std::vector<LinkId> links_taken(PortId from, PortId to, uint16_t source_port);

  // With RULE_QUEUE_PAIR, every opening gives a NIC a new queue pair and new source ports.
  wire::SourcePorts::Rule rule = wire::SourcePorts::RULE_SOCKET;
  wire::NicReport::Timestamps timestamps = wire::NicReport::TIMESTAMPS_USER;
  std::map<LinkId, Loss> losses;
  double background = 0;
  // Changing it reroutes every flow.
  uint64_t hash_seed = 0;
  // Switches choose a way afresh for every packet.
  bool spraying = false;
  // Routing has taken these out of use.
  std::set<LinkId> drained;
  std::set<DeviceId> silent_switches;
  // Switches answer traces from the port that the answer leaves by, as Linux does by default.
  bool answers_from_egress = false;
  // These switches answer traces from one address, whatever the port.
  std::map<DeviceId, IpAddress> loopbacks;
  // As a cloud's overlay does: no switch lowers a hop limit, so none answers a trace.
  bool hides_hops = false;
  std::map<LinkId, int64_t> extra_ns;  // on top of kLinkNs
  std::map<PortId, agent::SendOutcome> refusing_nics;
  size_t queue_depth = 256;

  std::map<PortId, uint64_t> packets_from;    // probes and answers
  std::map<DeviceId, uint64_t> replies_from;  // to traces

 private:
  class Nic;

  void carry(PortId from, uint16_t source_port, const agent::Outgoing& packet, int64_t sent_ns);
  IpAddress answering_address(LinkId arrived_by, PortId from, PortId to, uint16_t source_port);
  std::optional<LinkId> next_link(DeviceId here, PortId from, PortId to, uint16_t source_port);

  const Topology& topology_;
  Routes routes_{topology_};
  std::mt19937_64 random_;
  std::map<PortId, Nic*> nics_;
  uint32_t openings_ = 0;
};

}  // namespace fabricscope::testing
