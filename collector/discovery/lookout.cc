#include "collector/discovery/lookout.h"

#include <algorithm>

namespace fabricscope::collector {
namespace {

// Well within the time for which discovery remembers a NIC.
constexpr Duration kNoteNicsEvery = 30min;

}  // namespace

std::set<std::string> Lookout::ports_without_place(const std::string& agent) const {
  std::set<std::string> ports;
  const auto entry = registry_.agents().find(agent);
  if (entry == registry_.agents().end() || !has_scouts()) return ports;
  const Topology& plan = discovery_.plan();
  if (plan.discovered()) {
    const wire::Registration registration = entry->second.registration();
    for (const wire::Nic& nic : registration.nics()) {
      if (nic.problem().empty()) ports.insert(nic.port());
    }
  } else if (const auto host = plan.find_host(agent)) {
    for (const PortId nic : plan.device(*host).ports) {
      if (plan.has_name(nic)) ports.insert(plan.port(nic).name);
    }
  }
  if (const auto host = entry->second.host) {
    for (const PortId nic : topology_.device(*host).ports) ports.erase(topology_.port(nic).name);
  }
  return ports;
}

bool Lookout::on_change(Time now, const std::string& agent) {
  const auto entry = registry_.agents().find(agent);
  const bool active = entry != registry_.agents().end() && entry->second.active;
  const std::set<std::string> waiting = ports_without_place(agent);
  std::vector<std::pair<wire::Nic, bool>> nics;
  if (active) {
    const wire::Registration registration = entry->second.registration();
    if (topology_.discovered() || entry->second.host)
      discovery_.on_registration(now, agent, registration);
    for (const wire::Nic& nic : registration.nics()) {
      const bool waits = waiting.contains(nic.port());
      const auto& host = entry->second.host;
      if (has_scouts() && nic.problem().empty() &&
          (waits || (host && topology_.find_port(*host, nic.port()))))
        nics.emplace_back(nic, waits);
    }
  }
  discovery_.scouts().set_nics(agent, nics);
  return active && topology_.discovered();
}

bool Lookout::is_under_group(DeviceId host) const {
  const std::vector<PortId>& nics = topology_.device(host).ports;
  return std::any_of(nics.begin(), nics.end(), [&](PortId nic) {
    return topology_.device(topology_.owner(far_end(nic))).standing == Standing::kGroup;
  });
}

void Lookout::on_counts(Time now, const wire::Report& report, const PlanShelf& plans,
                        const FlowTable& flows) {
  if (!has_scouts() || report.network_rtt_ns().empty()) return;
  const std::string agent = topology_.host_name(report.agent());
  const auto host = topology_.find_host(agent);
  const bool grouped = host && is_under_group(*host);
  if (!grouped && !discovery_.scouts().involves(agent)) return;
  const int sizes = report.delivered_size() / report.network_rtt_ns_size();
  for (int position = 0; position < report.network_rtt_ns_size(); ++position) {
    const auto counts = report.delivered().begin() + static_cast<ptrdiff_t>(position) * sizes;
    const auto id = plans.probed(agent, report.plan_version(), position);
    if (!id || std::count(counts, counts + sizes, 0U) == sizes) continue;
    std::optional<Scouts::Ends> ends = discovery_.scouts().on_delivery(now, agent, *id);
    if (const Planned* planned = grouped ? flows.find(*id) : nullptr)
      ends = {topology_.port_name(planned->flow.src()), topology_.port_name(planned->flow.dst())};
    if (ends) discovery_.on_delivery(now, ends->src, ends->dst, report.network_rtt_ns(position));
  }
}

void Lookout::on_scout_trace(Time now, const std::string& agent, const wire::Trace& trace) {
  if (const auto ends = discovery_.scouts().on_trace(now, topology_.host_name(agent), trace))
    discovery_.on_trace(now, ends->src, ends->dst, trace);
}

bool Lookout::is_as_planned(const Leg& leg, std::span<const TraceHop> hops) const {
  for (size_t hop = 0; hop < hops.size(); ++hop) {
    const TraceHop& port = hops[hop];
    if (!port) continue;
    if (!topology_.displaced().empty() && topology_.witness(*port) == Witness::kTraces)
      return false;
    const bool names_link = !topology_.shares_address(*port);
    if (hop == 0) {
      if (names_link ? *port != far_end(leg.from)
                     : topology_.owner(*port) != topology_.owner(far_end(leg.from)))
        return false;
    } else if (const TraceHop& before = hops[hop - 1]; before && names_link) {
      if (topology_.owner(far_end(*port)) != topology_.owner(*before)) return false;
    }
  }
  return true;
}

// A file that has every address needs to hear only of what it cannot explain, which spares a large
// fabric 100,000 traces a second.
void Lookout::on_trace(Time now, const Leg& leg, const wire::Trace& trace,
                       const std::vector<TraceHop>& hops, bool all_known) {
  if (!discovery_.wants_every_trace() && !hops.empty() &&
      !is_as_planned(leg, std::span(hops).first(1)))
    watched_.insert(leg.from);
  if (discovery_.wants_every_trace() || !all_known || watched_.contains(leg.from) ||
      !is_as_planned(leg, hops))
    discovery_.on_trace(now, topology_.port_name(leg.from), topology_.port_name(leg.to), trace);
}

std::set<std::string> Lookout::review(Time now) {
  if (now - noted_at_ >= kNoteNicsEvery) {
    noted_at_ = now;
    for (const auto& [agent, entry] : registry_.agents()) {
      if (entry.active && (topology_.discovered() || entry.host))
        discovery_.on_registration(now, agent, entry.registration());
    }
  }
  discovery_.review_scouts(now);
  return discovery_.scouts().take_touched();
}

void Lookout::complete_plan(const std::string& agent, wire::Plan& plan) const {
  if (!has_scouts()) return;
  plan.set_discovering(topology_.discovered());
  // The address is what the agent last had, and it is free to take another.
  for (wire::Plan::Port& port : *plan.mutable_ports()) {
    if (topology_.discovered()) port.clear_address();
  }
  for (const std::string& name : ports_without_place(agent)) {
    wire::Plan::Port& port = *plan.add_ports();
    port.set_name(name);
    const auto planned = discovery_.plan().find_port(nic_name(agent, name));
    if (const auto address = planned ? discovery_.plan().port(*planned).address : std::nullopt)
      port.set_address(address->bytes());
  }
  discovery_.scouts().add_to_plan(agent, plan);
}

void fit_silence(size_t switches, std::vector<TraceHop>& hops) {
  const auto first_silence = [&] { return std::find(hops.begin(), hops.end(), std::nullopt); };
  if (hops.size() < switches) hops.insert(first_silence(), switches - hops.size(), std::nullopt);
  while (hops.size() > switches) {
    const auto twice = std::search_n(hops.begin(), hops.end(), 2, std::nullopt);
    if (twice == hops.end()) return;
    hops.erase(twice);
  }
}

}  // namespace fabricscope::collector
