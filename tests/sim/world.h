#pragma once

#include "tests/sim/agents.h"
#include "tests/sim/fault.h"

namespace fabricscope::sim {

// How the fabric forwards.
struct Forwarding {
  Hashing hashing = Hashing::kResilient;
  // Each packet picks its own way, trace packets included.
  bool spraying = false;
  TraceReplies replies;
};

// Everything that is modelled, and so all of the ground truth. The product meets only the agents.
struct World {
  World(const Topology& fabric, collector::Collector& collector, const Forwarding& forwarding,
        double background_loss, Time start, Dice dice)
      : topology(fabric),
        routing(fabric, forwarding.hashing, dice.next()),
        links(fabric.link_count(), background_loss, dice.fork()),
        traffic(fabric, machines, routing, links, forwarding.spraying, start, dice.fork()),
        tracers(fabric, machines, routing, links, traffic, forwarding.replies, dice.fork()),
        agents(fabric, collector, agenda, machines, traffic, tracers, dice.fork()) {}
  World(const World&) = delete;
  World& operator=(const World&) = delete;

  Time now() const { return traffic.now(); }

  void step() {
    const Time from = now();
    links.forget_before(from - kBeat);
    agenda.run_before(from + kStep);
    traffic.advance(from + kStep);
    tracers.advance(from);
    agents.send_due_reports();
  }

  const Topology& topology;
  Agenda agenda;
  Machines machines;
  Routing routing;
  Links links;
  Traffic traffic;
  Tracers tracers;
  Agents agents;
  // Told when a cable or a switch goes down, and when it comes back.
  std::function<void(const Place&, bool)> on_outage;
};

}  // namespace fabricscope::sim
