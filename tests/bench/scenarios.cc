#include "tests/bench/scenarios.h"

#include <fmt/core.h>

namespace fabricscope::bench {
namespace {

using sim::Fault;
using sim::FaultKind;
using sim::Place;
using sim::Shape;

// DSCP 48, which carries congestion notifications.
constexpr uint8_t kSecondClass = 194;

std::vector<sim::Fabric> every_fabric() {
  return {{Shape::kTwoTier, 256, 2}, {Shape::kTwoTier, 1024},      {Shape::kThreeTier, 256},
          {Shape::kThreeTier, 2048}, {Shape::kRailOptimized, 512}, {Shape::kRailOptimized, 1024, 2},
          {Shape::kRailOnly, 256},   {Shape::kRailOnly, 2048},     {Shape::kDualTor, 256},
          {Shape::kDualTor, 512, 2}, {Shape::kMultiPlane, 512},    {Shape::kMultiPlane, 1024, 2}};
}

// All have spines.
std::vector<sim::Fabric> small_fabrics() {
  return {{Shape::kTwoTier, 256, 2},
          {Shape::kThreeTier, 256},
          {Shape::kRailOptimized, 512},
          {Shape::kDualTor, 256},
          {Shape::kMultiPlane, 512, 2}};
}

Fault loss_between(const Draw& draw, Place place, double least, double most) {
  return {.at = place, .loss = draw.dice.log_between(least, most)};
}

Fault any_loss(const Draw& draw, Place place) { return loss_between(draw, place, 0.001, 0.3); }
Fault link_loss(const Draw& draw) { return any_loss(draw, Place::link(draw.any_link())); }

Fault partial_loss(const Draw& draw) {
  return loss_between(draw, Place::link(draw.any_link()), 0.01, 0.5);
}

class Catalogue {
 public:
  void begin_suite(std::string suite, std::vector<sim::Fabric> fabrics) {
    suite_ = std::move(suite);
    fabrics_ = std::move(fabrics);
  }

  // The reference holds until the next scenario is added.
  Scenario& add(std::string name, std::string summary, std::function<Fault(const Draw&)> draw,
                uint32_t faults = 60) {
    return scenarios.emplace_back(
        Scenario{suite_, std::move(name), std::move(summary), std::move(draw), faults, fabrics_});
  }

  Scenario& add(std::string name, std::string summary, FaultKind kind,
                const std::function<Place(const Draw&)>& place) {
    Scenario& scenario = add(std::move(name), std::move(summary), [=](const Draw& draw) {
      return Fault{.kind = kind, .at = place(draw)};
    });
    scenario.is_loss = false;
    return scenario;
  }

  std::vector<Scenario> scenarios;

 private:
  std::string suite_;
  std::vector<sim::Fabric> fabrics_;
};

void add_accuracy(Catalogue& all) {
  all.begin_suite("accuracy", every_fabric());
  const auto on_link = [](double least, double most) {
    return [=](const Draw& draw) {
      return loss_between(draw, Place::link(draw.any_link()), least, most);
    };
  };
  all.add("link-faint", "0.1 to 1% loss on a directed link", on_link(0.001, 0.01), 720).at_once = 5;
  all.add("link-heavy", "1 to 50% loss on a directed link", on_link(0.01, 0.5), 480).at_once = 5;
  all.add("black-hole", "total loss on a directed link", on_link(1, 1), 216);
  const auto on_cable = [](const Draw& it) { return any_loss(it, Place::cable(it.any_link())); };
  all.add("cable", "0.1 to 30% loss both ways on a cable", on_cable, 288).at_once = 4;
  const auto on_nic = [](const Draw& it) { return any_loss(it, Place::nic(it.any_nic())); };
  all.add("nic", "0.1 to 30% loss to and from a NIC", on_nic, 144);
  const auto on_host = [](const Draw& it) { return any_loss(it, it.host()); };
  all.add("host", "0.1 to 30% loss to and from a host", on_host, 120).at_once = 2;
  const auto on_switch = [](const Draw& it) { return any_loss(it, it.any_switch()); };
  all.add("switch", "0.1 to 30% loss through a switch", on_switch, 120).at_once = 2;
}

void add_odd_loss(Catalogue& all) {
  all.add("clumped", "0.1 to 5% loss on a link, in spells of 2 to 20 ms", [](const Draw& draw) {
    Fault fault = loss_between(draw, Place::link(draw.any_link()), 0.001, 0.05);
    fault.clump = draw.dice.log_between(2ms, 20ms);
    return fault;
  });
  all.add("large-only", "1 to 50% loss of large packets on a link", [](const Draw& draw) {
    Fault fault = partial_loss(draw);
    fault.larger_than = draw.dice.chance(0.5) ? 512 : 1024;
    return fault;
  });
  all.add("one-class", "1 to 50% loss of one of two traffic classes",
          [](const Draw& draw) {
            Fault fault = partial_loss(draw);
            fault.traffic_class = draw.dice.chance(0.5) ? kSecondClass : sim::kTrafficClass;
            return fault;
          })
      .options.probes.traffic_classes = {kSecondClass};
  all.add("some-flows", "5 to 100% loss of 10 to 50% of a link's 5-tuples", [](const Draw& draw) {
    return Fault{.at = Place::link(draw.any_link()),
                 .loss = std::min(1.0, draw.dice.log_between(0.05, 4)),
                 .tuple_share = draw.dice.between(0.1, 0.5)};
  });
  all.add("neighbours", "0.1 to 30% loss on three links out of one switch",
          [](const Draw& draw) {
            const Topology& topology = draw.topology;
            const DeviceId device = draw.earlier.empty()
                                        ? DeviceId{draw.any_switch().id}
                                        : topology.from_device(LinkId{draw.earlier.front().at.id});
            const PortId port = draw.dice.any_of(topology.device(device).ports);
            return any_loss(draw, Place::link(link_from(port)));
          })
      .apart = false;
  all.add(
         "dark-switch", "total loss through a switch",
         [](const Draw& draw) { return Fault{.at = draw.any_switch()}; }, 30)
      .at_once = 1;
}

void add_stale_paths(Catalogue& all) {
  const auto add = [&](const char* name, const char* summary, Scenario::Rerouting rerouting,
                       sim::Hashing hashing) {
    Scenario& scenario = all.add(
        name, summary, [](const Draw& it) { return any_loss(it, Place::link(it.uplink())); });
    scenario.rerouting = rerouting;
    scenario.options.forwarding.hashing = hashing;
  };
  add("stale-drain", "loss on an uplink just after another was drained; resilient hashing",
      Scenario::Rerouting::kDrain, sim::Hashing::kResilient);
  add("stale-modulo", "the same with modulo hashing", Scenario::Rerouting::kDrain,
      sim::Hashing::kModulo);
  add("stale-rehash", "loss on an uplink just after its switch changed its hash",
      Scenario::Rerouting::kRehash, sim::Hashing::kResilient);
}

void add_other_kinds(Catalogue& all) {
  const auto fabric_cable = [](const Draw& it) { return Place::cable(it.fabric_link()); };
  const auto host_cable = [](const Draw& it) { return Place::cable(link_from(it.any_nic())); };
  const auto link = [](const Draw& it) { return Place::link(it.any_link()); };
  const auto nic = [](const Draw& it) { return Place::nic(it.any_nic()); };
  const auto one_by_one = [](Scenario& scenario) {
    scenario.at_once = 1;
    scenario.faults = 30;
  };
  const auto slow = [](Scenario& scenario) { scenario.shortest = scenario.patience = 5min; };
  all.add("hidden-down", "a fabric cable down, hidden by routing", FaultKind::kDown, fabric_cable);
  all.add("host-down", "a host's cable down", FaultKind::kDown, host_cable);
  one_by_one(all.add("spine-down", "a spine or core down", FaultKind::kDown, &Draw::spine));
  one_by_one(all.add("dead-leaf", "a leaf down", FaultKind::kDown, &Draw::leaf));
  all.add("crash", "a crashed host", FaultKind::kDown, &Draw::host);
  slow(all.add("fabric-flap", "a fabric cable that flaps", FaultKind::kFlap, fabric_cable));
  slow(all.add("host-flap", "a host's cable that flaps", FaultKind::kFlap, host_cable));
  Scenario& latency = all.add("latency", "20 to 500 us added on a link", [=](const Draw& draw) {
    return Fault{
        .kind = FaultKind::kLatency, .at = link(draw), .delay = draw.dice.log_between(20us, 500us)};
  });
  latency.is_loss = false;
  latency.quiet = 10min;
  all.add("stalls", "a host that stalls over and over", FaultKind::kStalls, &Draw::host).patience =
      5min;
  all.add("link-mtu", "a link that drops the largest size", FaultKind::kSmallMtu, link);
  all.add("nic-mtu", "a NIC with a smaller MTU than its peers", FaultKind::kSmallMtu, nic);
  all.add("gid", "a NIC with no usable GID", FaultKind::kBadGid, nic);
  all.add("route", "a NIC with no route", FaultKind::kNoRoute, nic);
}

void add_blind(Catalogue& all) {
  all.begin_suite("blind", small_fabrics());
  const auto add = [&](const char* name, const char* summary, const sim::Forwarding& forwarding) {
    Scenario& scenario = all.add(name, summary, link_loss, 120);
    scenario.options.forwarding = forwarding;
    scenario.blind = true;
    scenario.patience = 5min;
  };
  add("sprayed", "0.1 to 30% loss on a link, under packet spraying", {.spraying = true});
  add("some-silent", "the same, with a fifth of switches silent and a fifth rate-limited",
      {.replies = {.silent = 0.2, .rate_limited = 0.2}});
  add("all-silent", "the same, with no switch answering traces", {.replies = {.silent = 1}});
}

void add_scale(Catalogue& all) {
  struct Case {
    sim::Fabric fabric;
    const char* size;
    double loss;
    Duration within;
  };
  const sim::Fabric largest{Shape::kThreeTier, 131'072};
  for (const auto& [background, text] : {std::pair(1e-6, "1e-6"), std::pair(1e-5, "1e-5")}) {
    for (const Case& it : {Case{largest, "128k", 0.01, 10s}, Case{largest, "128k", 0.001, 60s},
                           Case{{Shape::kRailOptimized, 8192}, "8k", 0.0001, 10min}}) {
      all.begin_suite("scale", {it.fabric});
      const auto draw = [loss = it.loss](const Draw& from) {
        return Fault{.at = Place::link(from.any_link()), .loss = loss};
      };
      Scenario& scenario = all.add(
          fmt::format("{}-{}%-{}", it.size, 100 * it.loss, text),
          fmt::format("{}% loss on a link, over a background of {}", 100 * it.loss, text), draw);
      scenario.at_once = it.fabric.nics == largest.nics ? 30 : 10;
      scenario.options.noise.background_loss = background;
      scenario.patience = std::max<Duration>(it.within * 3 / 2, 1min);
      if (background == 1e-6) scenario.deadline = {it.within};
    }
  }
}

}  // namespace

LinkId Draw::fabric_link() const {
  for (;;) {
    const LinkId link = any_link();
    if (!topology.is_nic(from_port(link)) && !topology.is_nic(to_port(link))) return link;
  }
}

Place Draw::any_switch() const {
  for (;;) {
    const Place place = Place::device(topology, DeviceId{dice.below(topology.devices().size())});
    if (place.type == Place::Type::kSwitch) return place;
  }
}

std::vector<Scenario> all_scenarios() {
  Catalogue all;
  add_accuracy(all);
  all.begin_suite("kinds", small_fabrics());
  add_odd_loss(all);
  add_stale_paths(all);
  add_other_kinds(all);
  add_blind(all);
  add_scale(all);
  return std::move(all.scenarios);
}

std::string label_of(const sim::Fabric& fabric) {
  return fmt::format("{}-{}{}", sim::name_of(fabric.shape), fabric.nics,
                     fabric.cables > 1 ? fmt::format("x{}", fabric.cables) : "");
}

}  // namespace fabricscope::bench
