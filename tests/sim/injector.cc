#include "tests/sim/injector.h"

#include <stdexcept>

namespace fabricscope::sim {
namespace {

constexpr uint32_t kSmallPayloadBytes = 1024;
// The share lost in a bad spell of clumped loss, unless the fault's own is near it.
constexpr double kBadSpellLoss = 0.5;

bool is_possible(const Fault& fault) {
  const Place::Type type = fault.at.type;
  switch (fault.kind) {
    case FaultKind::kLoss:
      return fault.loss > 0 && fault.loss <= 1;
    case FaultKind::kDown:
      return type == Place::Type::kCable || fault.at.is_device();
    case FaultKind::kFlap:
      return type == Place::Type::kCable;
    case FaultKind::kLatency:
      return type == Place::Type::kLink || type == Place::Type::kCable;
    case FaultKind::kStalls:
      return type == Place::Type::kHost;
    case FaultKind::kSmallMtu:
      return !fault.at.is_device();
    case FaultKind::kBadGid:
    case FaultKind::kNoRoute:
      break;
  }
  return type == Place::Type::kNic;
}

}  // namespace

FaultId Injector::inject(const Fault& fault) {
  if (!is_possible(fault)) {
    throw std::invalid_argument("there is no such fault as " + describe(world_.topology, fault));
  }
  Injected& it = faults_.emplace_back(Injected{fault, dice_.next() | 1});
  const Time start = world_.now() + fault.after;
  later(it, start, [this, &it](Time at) { begin(it, at); });
  if (fault.lasting) later(it, start + *fault.lasting, [this, &it](Time at) { end(it, at); });
  return FaultId{static_cast<uint32_t>(faults_.size())};
}

void Injector::heal(FaultId id) { end(faults_.at(index(id) - 1), world_.now()); }

void Injector::heal_all() {
  for (Injected& it : faults_) end(it, world_.now());
}

void Injector::later(Injected& it, Time at, const Agenda::Event& event) {
  world_.agenda.at(at, [&it, event](Time time) {
    if (!it.over) event(time);
  });
}

void Injector::begin(Injected& it, Time at) {
  it.begun = true;
  switch (it.fault.kind) {
    case FaultKind::kLoss:
      return it.fault.clump > Duration() ? clump(it, at) : lose(it, at, Time::max(), it.fault.loss);
    case FaultKind::kDown:
      return take_down(it, at);
    case FaultKind::kFlap:
      return flap(it, at);
    case FaultKind::kLatency:
      return impair(it, {.from = at, .delay = it.fault.delay});
    case FaultKind::kStalls:
      return stall(it, at);
    case FaultKind::kSmallMtu:
    case FaultKind::kBadGid:
    case FaultKind::kNoRoute:
      if (it.fault.at.type == Place::Type::kNic) return misconfigure(it, 1);
      return impair(it, {.from = at, .loss = 1, .larger_than = kSmallPayloadBytes});
  }
}

void Injector::end(Injected& it, Time at) {
  if (std::exchange(it.over, true) || !it.begun) return;
  world_.links.repair(it.cause, at);
  if (it.down) bring_up(it, at);
  if (it.fault.at.type == Place::Type::kNic && it.fault.kind != FaultKind::kLoss) {
    misconfigure(it, -1);
  }
}

void Injector::impair(const Injected& it, Impairment impairment) {
  impairment.cause = it.cause;
  for (const LinkId link : it.fault.at.links(world_.topology)) {
    world_.traffic.impair(link, impairment);
  }
}

void Injector::lose(const Injected& it, Time from, Time until, double loss) {
  impair(it,
         {from, until, loss, it.fault.larger_than, it.fault.traffic_class, it.fault.tuple_share});
}

void Injector::clump(Injected& it, Time after) {
  const double loss = std::min(1.0, std::max(kBadSpellLoss, 2 * it.fault.loss));
  const Duration good = scaled(it.fault.clump, (loss / it.fault.loss - 1) * dice_.exponential());
  later(it, after + good, [this, &it, loss](Time at) {
    const Time until = at + scaled(it.fault.clump, dice_.exponential()) + 1us;
    lose(it, at, until, loss);
    clump(it, until);
  });
}

void Injector::flap(Injected& it, Time at) {
  take_down(it, at);
  later(it, at + dice_.log_between(3s, 20s), [this, &it](Time up_at) {
    bring_up(it, up_at);
    later(it, up_at + dice_.between(15s, 60s), [this, &it](Time next) { flap(it, next); });
  });
}

void Injector::stall(Injected& it, Time at) {
  world_.agents.stall(DeviceId{it.fault.at.id}, dice_.between(1s, 5s));
  later(it, at + dice_.between(10s, 40s), [this, &it](Time next) { stall(it, next); });
}

void Injector::take_down(Injected& it, Time at) {
  it.down = true;
  impair(it, {.from = at, .loss = 1});
  if (it.fault.at.type == Place::Type::kHost) {
    return world_.agents.stop(DeviceId{it.fault.at.id}, false);
  }
  change_carriers(it, 1);
  // Routes change between steps, so rounding up keeps the outage from being cut short.
  later(it, at + dice_.between(100ms, 400ms) + kStep, [this, &it](Time) {
    if (it.down) set_withdrawn(it, true);
  });
}

void Injector::bring_up(Injected& it, Time at) {
  it.down = false;
  // Routes come back at the start of the step, and must not find the cable still dead.
  world_.links.repair(it.cause, std::min(at, world_.now() - kBeat));
  if (it.fault.at.type == Place::Type::kHost) return world_.agents.start(DeviceId{it.fault.at.id});
  change_carriers(it, -1);
  set_withdrawn(it, false);
}

void Injector::set_withdrawn(Injected& it, bool withdrawn) {
  if (std::exchange(it.withdrawn, withdrawn) == withdrawn) return;
  const Topology& topology = world_.topology;
  bool changed = false;
  for (const LinkId link : it.fault.at.links(topology)) {
    if (topology.is_nic(from_port(link)) || topology.is_nic(to_port(link))) continue;
    withdrawn ? world_.routing.withdraw(link) : world_.routing.restore(link);
    changed = true;
  }
  if (changed) world_.traffic.reroute();
}

void Injector::change_carriers(const Injected& it, int change) {
  if (world_.on_outage) world_.on_outage(it.fault.at, change > 0);
  for (const LinkId link : it.fault.at.links(world_.topology)) {
    if (!world_.topology.is_nic(from_port(link))) continue;
    world_.agents.change_nic(from_port(link), [&](Nic& nic) { nic.no_carrier += change; });
  }
}

void Injector::misconfigure(const Injected& it, int change) {
  world_.agents.change_nic(PortId{it.fault.at.id}, [&](Nic& nic) {
    if (it.fault.kind == FaultKind::kBadGid) nic.no_gid += change;
    if (it.fault.kind == FaultKind::kNoRoute) nic.no_route += change;
    if (it.fault.kind == FaultKind::kSmallMtu) {
      nic.max_payload_bytes = change > 0 ? kSmallPayloadBytes : kFullPayloadBytes;
    }
  });
}

}  // namespace fabricscope::sim
