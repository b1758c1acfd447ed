#include "tests/sim/noise.h"

namespace fabricscope::sim {

NoiseMaker::NoiseMaker(World& world, const Noise& noise, Dice dice) : world_(world), dice_(dice) {
  const double links = world.topology.link_count();
  repeat(world.now(), noise.loss_bursts * links, [this](Time at) { lose_burst(at); });
  repeat(world.now(), noise.congestion * links, [this](Time at) { congest(at); });

  const auto on_hosts = [&](Disturbance::Kind kind, double per_day, Duration least, Duration most) {
    repeat(world.now(), per_day * world.topology.host_count(),
           [=, this](Time at) { disturb(kind, at, dice_.log_between(least, most)); });
  };
  on_hosts(Disturbance::Kind::kStall, noise.stalls, 200ms, 20s);
  on_hosts(Disturbance::Kind::kRestart, noise.restarts, 1s, 10s);
  on_hosts(Disturbance::Kind::kDeath, noise.deaths, 1min, 10min);
  on_hosts(Disturbance::Kind::kLateReports, noise.late_reports, 2s, 40s);
}

void NoiseMaker::repeat(Time after, double per_day, const Agenda::Event& event) {
  if (per_day <= 0) return;
  world_.agenda.at(after + scaled(24h, dice_.exponential() / per_day), [=, this](Time at) {
    event(at);
    repeat(at, per_day, event);
  });
}

void NoiseMaker::lose_burst(Time at) {
  const LinkId link{dice_.below(world_.topology.link_count())};
  world_.traffic.impair(
      link,
      {.from = at, .until = at + dice_.log_between(1ms, 50ms), .loss = dice_.between(0.6, 1)});
}

void NoiseMaker::congest(Time at) {
  const LinkId link{dice_.below(world_.topology.link_count())};
  const Duration length = dice_.between(1s, 15s);
  const Duration depth = dice_.log_between(10us, 500us);
  world_.traffic.impair(
      link, {.from = at, .until = at + length, .delay = depth / 4, .queueing = depth * 3 / 4});
  world_.traffic.impair(link, {.from = at,
                               .until = at + std::min(length, dice_.between(0s, 2s)),
                               .loss = dice_.log_between(0.001, 0.05)});
}

void NoiseMaker::disturb(Disturbance::Kind kind, Time at, Duration length) {
  const DeviceId host = world_.machines.hosts[dice_.below(world_.machines.hosts.size())].device;
  disturbances_.push_back({kind, host, at, at + length});
  if (kind == Disturbance::Kind::kStall) return world_.agents.stall(host, length);
  if (kind == Disturbance::Kind::kLateReports) return world_.agents.hold_reports(host, length);
  world_.agents.stop(host, kind == Disturbance::Kind::kRestart && dice_.chance(0.5));
  world_.agenda.at(at + length, [this, host](Time) { world_.agents.start(host); });
}

}  // namespace fabricscope::sim
