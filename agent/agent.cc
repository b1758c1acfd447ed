#include "agent/agent.h"

#include <algorithm>

#include <spdlog/spdlog.h>

#include "common/base/text.h"
#include "common/base/version.h"

namespace fabricscope::agent {
namespace {

// Wake-ups cost more than packets, so every NIC sends on the same beat.
constexpr Duration kBeat = 20ms;
// A burst's packets on that beat would arrive twenty at a time.
constexpr Duration kBurstBeat = 4ms;
// A longer gap than this between two runs is the host's doing.
constexpr Duration kLongestSleep = 100ms;
constexpr int kOpeningBits = 20;
// Keeps a poller's report well within what the collector takes at once.
constexpr int kMostCounterReports = 32;

const char* transport_name(wire::Transport transport) {
  return transport == wire::TRANSPORT_UDP ? "udp" : "verbs";
}

bool takes_key(const wire::Plan& plan, const wire::ProbeKey& key) {
  const auto is_it = [&](const wire::ProbeKey& it) { return it.id() == key.id(); };
  return is_it(plan.key()) ||
         std::any_of(plan.other_keys().begin(), plan.other_keys().end(), is_it);
}

}  // namespace

std::optional<std::string> plan_problem(const wire::Plan& plan) {
  if (plan.version() == 0) return "it has no version";
  if (plan.key().secret().size() != 16) return "its probe key is not 16 bytes long";
  for (const wire::ProbeKey& it : plan.other_keys()) {
    if (it.secret().size() != 16) return "one of its other keys is not 16 bytes long";
  }
  if (plan.sizes().empty()) return "it names no probe size";
  if (Duration(plan.timeout_us()) <= kLongestSleep) return "its timeout is too short";
  return loops_problem(plan);
}

Agent::Agent(Time now, std::string name, uint64_t epoch, TransportFactory open_transport,
             LoopSocketFactory open_loops)
    : name_(std::move(name)),
      epoch_(epoch),
      open_transport_(std::move(open_transport)),
      open_loops_(std::move(open_loops)),
      last_run_(now) {
  period_.set_sequence(1);
  period_.set_start_us(to_micros(now));
}

void Agent::set_plan(Time now, wire::Plan plan) {
  notice_stall(now);
  cut_report(now);
  // Every packet and every count in flight depends on these, so a change starts afresh. With a
  // key that it had not been told of, it has been dropping its peers' packets.
  const bool restart = !takes_key(plan_, plan.key()) || plan.timeout_us() != plan_.timeout_us() ||
                       plan.sizes_size() != plan_.sizes_size();
  const bool pause_changes = plan.paused() != plan_.paused();
  plan_ = std::move(plan);
  for (auto& [port, nic] : nics_) {
    // After a pause the host is read again first, since its devices may be others.
    if (pause_changes && !plan_.paused()) continue;
    if (!nic.prober && !pause_changes) continue;
    if (restart || pause_changes) {
      nic.close();
      open(now, nic);
    } else {
      apply_plan(now, nic);
    }
  }
}

void Agent::set_nics(Time now, const std::vector<NicChoice>& choices) {
  notice_stall(now);
  const auto is_stale = [&](const auto& entry) {
    return std::find(choices.begin(), choices.end(), entry.second.wanted) == choices.end();
  };
  if (std::any_of(nics_.begin(), nics_.end(), is_stale)) cut_report(now);
  // Close before opening, since an address may have moved from one port to another.
  for (auto& entry : nics_) {
    if (is_stale(entry)) entry.second.close();
  }
  for (const NicChoice& choice : choices) {
    Nic& nic = nics_[choice.port];
    nic.wanted = choice;
    if (!nic.prober) {
      open(now, nic);
    } else if (nic.loops && !nic.loops->is_open()) {
      apply_loops(now, nic);
    }
  }
  std::erase_if(nics_, is_stale);
}

void Agent::add_bursts(Time now, const std::vector<wire::Burst>& bursts) {
  notice_stall(now);
  const bool was_bursting = is_bursting();
  for (auto& [port, nic] : nics_) {
    if (nic.prober) nic.prober->add_bursts(now, bursts);
  }
  // What came before the burst is what prompted it, and must not be counted with it.
  if (!was_bursting && is_bursting() && now - from_micros(period_.start_us()) >= kUrgentInterval) {
    cut_report(now);
  }
}

void Agent::add_lookups(Time now, const std::vector<wire::Lookup>& lookups) {
  for (const wire::Lookup& it : lookups) {
    const auto nic = nics_.find(it.port());
    if (nic != nics_.end() && nic->second.prober) nic->second.prober->look_up(now, it);
  }
}

void Agent::add_counters(Time now, wire::CounterReport counters, bool urgent) {
  notice_stall(now);
  *period_.add_counters() = std::move(counters);
  urgent_counters_ |= urgent;
  if (period_.counters_size() == kMostCounterReports) cut_report(now);
}

bool Agent::is_bursting() const {
  return std::any_of(nics_.begin(), nics_.end(), [](const auto& entry) {
    return entry.second.prober && entry.second.prober->is_bursting();
  });
}

void Agent::open(Time now, Nic& nic) {
  NicChoice choice = nic.wanted;
  if (plan_.paused()) {
    choice.problem = "its probes are paused";
    choice.trouble = wire::Nic::TROUBLE_UNSPECIFIED;
    nic.actual = std::move(choice);
    return;
  }
  Result<std::unique_ptr<Transport>> transport = fail("{}", choice.problem);
  if (choice.problem.empty()) transport = open_transport_(choice);
  // A device that has worked is only in passing trouble, and its peers still speak verbs.
  if (!transport && choice.problem.empty() && choice.may_fall_back && !nic.verbs_worked) {
    choice.transport = wire::TRANSPORT_UDP;
    choice.reason = fmt::format("verbs is unusable ({})", transport.error().message);
    transport = open_transport_(choice);
  }
  if (transport) {
    spdlog::info("{}: probing from {} over {} because {}; traffic class {} ({})", choice.port,
                 choice.address.text(), transport_name(choice.transport), choice.reason,
                 choice.traffic_class, choice.traffic_class_source);
    nic.verbs_worked |= choice.transport != wire::TRANSPORT_UDP;
    nic.prober = std::make_unique<NicProber>(now, std::move(*transport),
                                             (epoch_ << kOpeningBits) + ++openings_,
                                             choice.traffic_class, plan_.key(), nic.counters);
    apply_plan(now, nic);
  } else {
    choice.problem = transport.error().message;
    if (choice.problem != nic.actual.problem) {
      spdlog::warn("{}: not probing: {}", choice.port, choice.problem);
    }
  }
  nic.actual = std::move(choice);
}

void Agent::apply_plan(Time now, Nic& nic) {
  // A NIC that the plan lacks gets the index past the end, which no flow has.
  const auto port = std::find_if(plan_.ports().begin(), plan_.ports().end(),
                                 [&](const auto& it) { return it.name() == nic.wanted.port; });
  nic.prober->apply(now, plan_, static_cast<uint32_t>(port - plan_.ports().begin()));
  apply_loops(now, nic);
}

void Agent::apply_loops(Time now, Nic& nic) {
  const auto loops = std::ranges::find(plan_.loops(), nic.wanted.port, [&](const auto& it) {
    return plan_.ports(static_cast<int>(it.port())).name();
  });
  if (loops == plan_.loops().end() || !open_loops_) {
    nic.loops.reset();
  } else if (nic.loops && nic.loops->fits(*loops)) {
    nic.loops->apply(plan_, *loops);
  } else {
    const IpAddress home = IpAddress::from_bytes(loops->home()).value_or(IpAddress());
    nic.loops = std::make_unique<LoopProber>(now, open_loops_(nic.wanted, home),
                                             (epoch_ << kOpeningBits) + ++openings_, plan_, *loops);
  }
}

// Packets wait in their queues through a stall, but peers cannot know that they will be answered.
void Agent::notice_stall(Time now) {
  const Duration gap = now - std::exchange(last_run_, now);
  if (plan_.version() == 0 || gap < Duration(plan_.timeout_us())) return;
  spdlog::warn(
      "this agent did not run for {:.1f} s; what it missed is not held against the network",
      to_seconds(gap));
  ++stalls_;
  period_.set_stalls(period_.stalls() + 1);
  period_.set_stalled_us(period_.stalled_us() + static_cast<uint64_t>(gap.count()));
  for (auto& [port, nic] : nics_) {
    if (nic.prober) nic.prober->on_stall(now);
  }
}

void Agent::run(Time now) {
  notice_stall(now);
  for (auto& [port, nic] : nics_) {
    if (!nic.prober) continue;
    nic.prober->run(now);
    if (nic.loops) nic.loops->run(now);
    if (nic.prober->broken().empty()) continue;
    nic.actual.problem = nic.prober->broken();
    spdlog::warn("{}: closed: {}", port, nic.actual.problem);
    cut_report(now);
    nic.close();
    breakage_ = true;
  }
  if (report_is_due(now)) cut_report(now);
}

bool Agent::report_is_due(Time now) {
  const Duration age = now - from_micros(period_.start_us());
  if (age >= kRoutineInterval) return true;
  // Traffic is lost until a dead loop is on the denylist.
  if (age >= kUrgentInterval / 2 && std::ranges::any_of(nics_, [](const auto& entry) {
        return entry.second.loops && entry.second.loops->has_urgent_news();
      }))
    return true;
  if (age < kUrgentInterval || now - urgency_checked_at_ < kLongestSleep) return false;
  urgency_checked_at_ = now;
  return urgent_counters_ || std::any_of(nics_.begin(), nics_.end(), [&](const auto& entry) {
           return entry.second.prober && entry.second.prober->has_urgent_news(now);
         });
}

Time Agent::next_wakeup() const {
  Time earliest = last_run_ + kLongestSleep - kBeat;
  for (const auto& [port, nic] : nics_) {
    if (nic.prober) earliest = std::min(earliest, nic.prober->next_wakeup());
    if (nic.loops) earliest = std::min(earliest, nic.loops->next_wakeup());
  }
  earliest = std::max(earliest, last_run_ + 1us);
  const Duration beat = is_bursting() ? kBurstBeat : kBeat;
  return earliest + (beat - earliest.time_since_epoch() % beat) % beat;
}

void Agent::cut_report(Time now) {
  // A report counts against a plan, so there is nothing to say before the first one.
  if (plan_.version() == 0) {
    period_.set_start_us(to_micros(now));
    return;
  }
  wire::Report& report = reports_.emplace_back();
  report.Swap(&period_);
  urgent_counters_ = false;
  report.set_agent(name_);
  report.set_epoch(epoch_);
  report.set_plan_version(plan_.version());
  report.set_end_us(to_micros(now));
  report.mutable_delivered()->Resize(plan_.probed_size() * plan_.sizes_size(), 0);
  report.mutable_network_rtt_ns()->Resize(plan_.probed_size(), 0);
  report.mutable_host_delay_ns()->Resize(plan_.probed_size(), 0);
  for (auto& [port, nic] : nics_) {
    if (nic.prober) nic.prober->report(now, report);
    if (nic.loops) nic.loops->report(*report.add_loops());
  }
  wire::Registration current = registration();
  if (std::string text = current.SerializeAsString(); text != reported_registration_) {
    reported_registration_ = std::move(text);
    *report.mutable_registration() = std::move(current);
  }
  period_.set_sequence(report.sequence() + 1);
  period_.set_start_us(report.end_us());
}

void Agent::stop(Time now) {
  notice_stall(now);
  period_.set_stopping(true);
  cut_report(now);
  for (auto& [port, nic] : nics_) nic.close();
}

wire::Registration Agent::registration() const {
  wire::Registration registration;
  registration.set_agent(name_);
  registration.set_epoch(epoch_);
  registration.set_software_version(kVersion);
  registration.set_paused(plan_.paused());
  for (const auto& [port, nic] : nics_) {
    wire::Nic& entry = *registration.add_nics();
    entry.set_port(port);
    entry.set_problem(printable(nic.actual.problem));
    entry.set_trouble(nic.actual.trouble);
    entry.set_transport(nic.actual.transport);
    entry.set_transport_reason(printable(nic.actual.reason));
    entry.set_traffic_class(nic.actual.traffic_class);
    entry.set_traffic_class_source(nic.actual.traffic_class_source);
    entry.set_traffic_class_guessed(nic.actual.traffic_class_guessed);
    for (const std::string& alias : nic.actual.aliases) entry.add_aliases(printable(alias));
    if (!nic.prober) continue;
    *entry.mutable_endpoint() = nic.prober->endpoint().to_message();
    *entry.mutable_source_ports() = nic.prober->info().source_ports;
    entry.set_max_payload_bytes(nic.prober->info().max_payload_bytes);
  }
  return registration;
}

}  // namespace fabricscope::agent
