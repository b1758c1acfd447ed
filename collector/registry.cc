#include "collector/registry.h"

#include <algorithm>

#include <google/protobuf/unknown_field_set.h>
#include <spdlog/spdlog.h>

#include "common/base/text.h"

namespace fabricscope::collector {
namespace {

constexpr size_t kTransitSamples = 8;
constexpr int kMostNics = 1024;
constexpr int kMostNames = 32;
constexpr uint32_t kLargestPort = 65535;
// A live agent reports every 10 s.
constexpr Duration kStillAliveFor = 25s;
// Sooner than anything is made of a silence.
constexpr Duration kMissedAfter = 15s;
constexpr size_t kCutOffHearsOneIn = 10;
// Fewer may well fail together.
constexpr size_t kFewestToCutOff = 4;

template <class Texts>
std::optional<std::string> names_problem(const Texts& names) {
  if (names.size() > kMostNames) return fmt::format("is one of over {}", kMostNames);
  for (const std::string& name : names) {
    if (auto problem = free_text_problem(name)) return problem;
  }
  return std::nullopt;
}

std::optional<std::string> nic_problem(const wire::Nic& nic) {
  if (const auto problem = port_name_problem(nic.port())) return "has a name that " + *problem;
  if (const auto problem = names_problem(nic.aliases())) return "has an alias that " + *problem;
  if (!nic.problem().empty()) return std::nullopt;
  const wire::SourcePorts& ports = nic.source_ports();
  const auto unusable = [](uint32_t port) { return port == 0 || port > kLargestPort; };
  if (ports.first() > ports.last() || ports.last() > kLargestPort ||
      std::any_of(ports.pool().begin(), ports.pool().end(), unusable)) {
    return "offers source ports that do not exist";
  }
  if (nic.endpoint().address().size() != sizeof(IpAddress)) return "has no address";
  return std::nullopt;
}

}  // namespace

std::optional<std::string> registration_problem(const wire::Registration& registration) {
  if (const auto problem = device_name_problem(registration.agent())) {
    return "the agent's name " + *problem;
  }
  if (registration.nics_size() > kMostNics) return fmt::format("it has over {} NICs", kMostNics);
  for (const wire::Nic& nic : registration.nics()) {
    if (const auto problem = nic_problem(nic)) return fmt::format("'{}' {}", nic.port(), *problem);
  }
  if (const auto problem = names_problem(registration.labels())) return "a label " + *problem;
  for (const std::string& name : registration.switches()) {
    if (const auto problem = device_name_problem(name)) return "a switch's name " + *problem;
  }
  return std::nullopt;
}

wire::Registration Registry::Entry::registration() const {
  wire::Registration registration;
  registration.ParseFromString(serialized);
  return registration;
}

wire::AgentRecord Registry::Entry::record() const {
  wire::AgentRecord record = brief;
  record.mutable_registration()->ParseFromString(serialized);
  return record;
}

wire::AgentRecord Registry::Entry::sealed_record() const {
  wire::AgentRecord record = brief;
  record.clear_registration();
  wire::AgentRecord::GetReflection()->MutableUnknownFields(&record)->AddLengthDelimited(
      wire::AgentRecord::kRegistrationFieldNumber, serialized);
  return record;
}

void Registry::Entry::set_registration(const wire::Registration& registration) {
  serialized = registration.SerializeAsString();
  *brief.mutable_registration() = registration;
  // Clearing them would keep their memory.
  google::protobuf::RepeatedPtrField<wire::Nic>().Swap(
      brief.mutable_registration()->mutable_nics());
}

Registry::Entry* Registry::find(const std::string& agent) {
  const auto found = agents_.find(topology_.host_name(agent));
  return found == agents_.end() ? nullptr : &found->second;
}

void Registry::hear(Time now, Entry& entry) {
  if (now < entry.active_until && now - from_micros(entry.brief.last_heard_us()) >= kStillAliveFor)
    ++returns_;
  entry.brief.set_last_heard_us(to_micros(now));
}

Result<const Registry::Entry*> Registry::enrol(Time now, const wire::Registration& registration) {
  const std::string& name = registration.agent();
  Entry& entry = agents_[topology_.host_name(name)];
  const uint64_t known_epoch = entry.brief.registration().epoch();
  if (registration.epoch() < known_epoch && !entry.brief.stopped() &&
      now - from_micros(entry.brief.last_heard_us()) < kStillAliveFor) {
    return fail("a newer agent is running as {}; give each host its own --name", name);
  }
  entry.host = topology_.find_host(name);
  if (registration.epoch() != known_epoch) {
    entry.transit_times.clear();
    entry.brief.set_stopped(false);
    if (entry.host || topology_.discovered() || !registration.switches().empty()) {
      spdlog::info("agent {} registered", name);
    } else {
      spdlog::warn("agent {} registered, but the topology has no host of that name", name);
    }
  }
  hear(now, entry);
  if (!entry.brief.stopped()) entry.active_until = now + kKeepSilentFor;
  if (registration.SerializeAsString() == entry.serialized) return nullptr;
  entry.set_registration(registration);
  changed_.insert(topology_.host_name(name));
  return &entry;
}

void Registry::restore(const wire::AgentRecord& record) {
  const std::string& name = record.registration().agent();
  const Duration grace = record.stopped() ? kKeepStoppedFor : kKeepSilentFor;
  Entry& entry = agents_[topology_.host_name(name)];
  entry = {.brief = record,
           .host = topology_.find_host(name),
           .active_until = from_micros(record.last_heard_us()) + grace};
  entry.set_registration(record.registration());
  changed_.insert(topology_.host_name(name));
}

void Registry::on_report(Time now, const wire::Report& report) {
  Entry* entry = find(report.agent());
  if (entry == nullptr || report.epoch() != entry->brief.registration().epoch()) return;
  hear(now, *entry);
  entry->brief.set_stopped(report.stopping());
  entry->active_until = now + (report.stopping() ? kKeepStoppedFor : kKeepSilentFor);
}

// A transit time is the offset plus a delay that is never negative, so the least is the best.
Duration Registry::clock_offset(Time now, const std::string& agent, Time sent_at) {
  Entry* entry = find(agent);
  if (entry == nullptr) return now - sent_at;
  entry->transit_times.push_back(now - sent_at);
  if (entry->transit_times.size() > kTransitSamples) entry->transit_times.pop_front();
  return *std::min_element(entry->transit_times.begin(), entry->transit_times.end());
}

std::optional<Time> Registry::agents_time(Time now) const {
  std::vector<Duration> offsets;
  for (const auto& [name, entry] : agents_) {
    if (is_live(entry, now) && !entry.transit_times.empty())
      offsets.push_back(entry.transit_times.back());
  }
  if (offsets.empty()) return std::nullopt;
  const auto middle = offsets.begin() + std::ssize(offsets) / 2;
  std::nth_element(offsets.begin(), middle, offsets.end());
  return now - *middle;
}

void Registry::on_clock_step(Duration step) {
  for (auto& [name, entry] : agents_) {
    for (Duration& it : entry.transit_times) it += step;
  }
}

bool Registry::is_cut_off(Time now, Time since) const {
  if (now - since < kMissedAfter) return false;
  size_t expected = 0;
  size_t heard = 0;
  for (const auto& [name, entry] : agents_) {
    // Pollers often run beside the collector.
    if (!entry.host || !entry.active || entry.brief.stopped()) continue;
    ++expected;
    if (now - from_micros(entry.brief.last_heard_us()) < kMissedAfter) ++heard;
    if (heard > std::max<size_t>(1, agents_.size() / kCutOffHearsOneIn)) return false;
  }
  // One may be on the collector's own host.
  return expected >= kFewestToCutOff && heard <= std::max<size_t>(1, expected / kCutOffHearsOneIn);
}

void Registry::forgive(Time now, Duration deaf_for) {
  for (auto& [name, entry] : agents_)
    entry.active_until = std::min(entry.active_until + deaf_for, now + kKeepSilentFor);
}

std::set<std::string> Registry::refresh(Time now) {
  for (auto next = agents_.begin(); next != agents_.end();) {
    auto& [name, entry] = *next;
    const bool active = now < entry.active_until;
    const bool forgotten = !entry.host && now - entry.active_until > kForgetStrangersAfter;
    if (entry.active && !active) spdlog::warn("agent {} has gone; planning without it", name);
    if (std::exchange(entry.active, active) != active || forgotten) changed_.insert(name);
    next = forgotten ? agents_.erase(next) : std::next(next);
  }
  return std::exchange(changed_, {});
}

bool Registry::is_live(const Entry& entry, Time now) {
  return !entry.brief.stopped() && now - (entry.active_until - kKeepSilentFor) < kStillAliveFor;
}

ActiveNics Registry::active_nics(const Entry& entry) const {
  ActiveNics nics;
  if (!entry.active || !entry.host) return nics;
  const wire::Registration registration = entry.registration();
  for (const wire::Nic& nic : registration.nics()) {
    const auto port = topology_.find_port(*entry.host, nic.port());
    if (port && nic.problem().empty()) nics[*port] = nic;
  }
  return nics;
}

}  // namespace fabricscope::collector
