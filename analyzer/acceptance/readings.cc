#include "analyzer/acceptance/readings.h"

#include <algorithm>
#include <set>

#include "analyzer/acceptance/faults.h"
#include "analyzer/acceptance/stamps.h"
#include "analyzer/counters/damage.h"
#include "analyzer/counters/defects.h"
#include "analyzer/topology/recabling.h"
#include "common/base/majority.h"
#include "common/base/text.h"
#include "common/fabric/provisional.h"
#include "common/fabric/tiers.h"

namespace fabricscope::acceptance {
namespace {

using analyzer::Evidence;
using analyzer::Interval;
using analyzer::PortHistory;

// A shorter period may hold no probe of a link that has few flows.
constexpr Duration kShortestProbed = 3s;

Interval period_of_probes(const Evidence& evidence, const Question& question) {
  const Time to =
      std::min(question.probes_until.value_or(evidence.now() - kSettledAfter), evidence.now());
  const Time asked = question.probes_since.value_or(to);
  const Time from = std::max({asked, evidence.window().from, evidence.topology_since()});
  return to - from < kShortestProbed ? Interval{asked, asked} : Interval{from, to};
}

void add_period(const Evidence& evidence, PortId port, const analyzer::Period& period,
                api::CountedPeriod& out) {
  *out.mutable_from() = to_stamp(period.span.from);
  *out.mutable_to() = to_stamp(period.span.to);
  out.set_reset(period.reset);
  const auto errors = analyzer::errors_in(period);
  const bool saturated =
      std::any_of(analyzer::kErrorMetrics.begin(), analyzer::kErrorMetrics.end(),
                  [&](Metric::Id it) { return (period.saturated & bit_of(it)) != 0; });
  if (errors && (*errors > 0 || !saturated)) out.set_errors(*errors);
  if (errors > 0) {
    const Interval around{period.span.from - kSettledAfter, period.span.to + kSettledAfter};
    out.set_errors_in_doubt(
        !analyzer::damage_on(evidence, link_into(port), around).is_the_cables());
  }
  const auto downs = period.count(Metric::LINK_DOWNS);
  const double recoveries = period.count(Metric::LINK_RECOVERIES).value_or(0);
  if (downs || recoveries > 0) out.set_link_downs(downs.value_or(0) + recoveries);
  if (const auto bytes = period.count(Metric::RX_BYTES)) out.set_rx_bytes(*bytes);
  if (const auto bytes = period.count(Metric::TX_BYTES)) out.set_tx_bytes(*bytes);
}

void add_levels(const PortHistory& history, api::EndReading& end) {
  if (const auto up = history.level(Metric::UP)) end.set_up(*up != 0);
  if (const auto enabled = history.level(Metric::ENABLED)) end.set_enabled(*enabled != 0);
  if (const auto gbps = history.level(Metric::SPEED_GBPS); gbps > 0) end.set_gbps(*gbps);
  if (history.best().speed_gbps() > 0) end.set_best_gbps(history.best().speed_gbps());
  end.set_members_down(printable(history.facts().members_down()));
  if (const auto lane = history.weakest_lane()) end.set_light_dbm(lane->second);
  if (const auto low = history.level(Metric::RX_POWER_LOW_DBM)) end.set_light_warning_dbm(*low);
  if (const auto ber = history.pre_fec_ber()) end.set_pre_fec_ber(*ber);
  for (const Metric::Id it : analyzer::kErrorMetrics) {
    if ((history.saturated() & bit_of(it)) != 0) end.set_errors_saturated(true);
  }
}

std::string why_unread(const Evidence& evidence, PortId port) {
  const analyzer::SourceState* source = evidence.ports().source_of(port);
  if (source != nullptr && !source->problem.empty()) return source->problem;
  if (const PortHistory* history = evidence.ports().find(port))
    return "it was last read at " + format_time(history->read_at());
  if (evidence.topology().is_nic(port)) return "its agent has sent no counters";
  return source == nullptr ? "its switch is not polled" : "its switch reports no such port";
}

void add_agent(const Evidence& evidence, PortId nic, api::CableReading& cable) {
  const std::string& host = evidence.topology().device(evidence.topology().owner(nic)).name;
  const analyzer::AgentHistory* agent = evidence.agent_of(nic);
  if (agent == nullptr) {
    cable.set_agent_problem("no agent has registered for " + host);
    return;
  }
  cable.set_agent_unheard_seconds(to_seconds(evidence.now() - agent->last_heard));
  const char* state = agent->stopped                                      ? "stopped"
                      : evidence.silence(*agent) > analyzer::kSilentAfter ? "silent"
                      : agent->registration.paused()                      ? "paused"
                                                                          : nullptr;
  const wire::Nic* registered = evidence.registered(nic);
  if (state != nullptr) {
    cable.set_agent_problem(fmt::format("the agent on {} is {}", host, state));
  } else if (registered != nullptr && !registered->problem().empty()) {
    cable.set_agent_problem(printable(registered->problem()));
    cable.set_no_carrier(registered->trouble() == wire::Nic::TROUBLE_LINK_DOWN);
  }
  const auto outages = evidence.links().outages().find(LinkId{number(nic) & ~1U});
  if (outages == evidence.links().outages().end()) return;
  for (const analyzer::LinkHistory::Outage& it : outages->second) {
    if (it.by_carrier) *cable.add_carrier_lost_at() = to_stamp(it.at);
  }
}

class CableReader {
 public:
  CableReader(const Evidence& evidence, const SeenCables& seen, const Faults& faults,
              const Question& question)
      : evidence_(evidence),
        topology_(evidence.topology()),
        seen_(seen),
        faults_(faults),
        since_(question.since.value_or(evidence.now())),
        probed_(period_of_probes(evidence, question)),
        recablings_(analyzer::find_recablings(topology_)) {
    for (const analyzer::Recabling& it : recablings_) {
      for (const PortId port : it.seen) miscabled_[index(port) / 2] = &it;
    }
  }

  Interval probed() const { return probed_; }

  void read(PortId near, api::CableReading& cable) {
    cable.set_name(topology_.cable_name(link_from(near)));
    cable.set_role(topology_.is_nic(near) ? "host" : "uplink");
    cable.set_label(std::string(topology_.label(near)));
    read_end(near, *cable.mutable_near());
    read_end(far_end(near), *cable.mutable_far());
    add_cabling(near, cable);
    add_speeds(near, cable);
    if (topology_.is_nic(near)) add_agent(evidence_, near, cable);
    faults_.add_blames(near, cable);
  }

  // The file's cables that have lost their far port to another, and have not been seen themselves.
  template <class IsWanted>
  void add_unseen(IsWanted is_wanted, api::CableReadings& readings) const {
    for (const DisplacedCable& it : topology_.displaced()) {
      for (const auto& [near, far] : {std::tie(it.a, it.b), std::tie(it.b, it.a)}) {
        if (!is_wanted(near, far) || topology_.match_port(near.device, near.name)) continue;
        api::CableReading& cable = *readings.add_cables();
        cable.set_name(analyzer::planned_name(topology_, it));
        cable.set_role(topology_.device(near.device).is_host ? "host" : "uplink");
        cable.set_label(it.label);
        cable.mutable_near()->set_port(analyzer::planned_name(topology_, near));
        cable.mutable_far()->set_port(analyzer::planned_name(topology_, far));
        for (api::EndReading* end : {cable.mutable_near(), cable.mutable_far()})
          end->set_unread("this cable has not been seen");
        cable.set_cabling("unknown");
        cable.set_cabling_reason(
            fmt::format("another cable is in {}, and where this one leads has not been seen",
                        cable.far().port()));
        break;
      }
    }
  }

 private:
  using Votes = std::map<double, uint32_t>;

  void read_end(PortId port, api::EndReading& end) const {
    end.set_port(topology_.port_name(port));
    if (probed_.length() > Duration()) faults_.count_probes(port, probed_, end);
    if (const PortHistory* current = evidence_.ports().current(port)) {
      add_levels(*current, end);
    } else {
      end.set_unread(why_unread(evidence_, port));
    }
    const PortHistory* history = evidence_.ports().find(port);
    if (history == nullptr) return;
    for (const analyzer::Period& it : history->periods()) {
      if (it.span.to > since_) add_period(evidence_, port, it, *end.add_periods());
    }
  }

  void add_cabling(PortId near, api::CableReading& cable) const {
    const auto say = [&](const char* state, const std::string& reason) {
      cable.set_cabling(state);
      cable.set_cabling_reason(reason);
    };
    if (const auto found = miscabled_.find(index(near) / 2); found != miscabled_.end()) {
      std::string headline = analyzer::headline_of(topology_, *found->second);
      if (headline.starts_with("The ")) headline[0] = 't';
      say("miscabled", headline);
    } else if (topology_.discovered()) {
      say("unknown", "there is no topology file to compare with");
    } else if (topology_.witness(near) != Witness::kFile) {
      say("unknown", "it cannot be matched to a cable of the topology file");
    } else if (seen_.is_confirmed(near)) {
      say("as_planned", "LLDP or InfiniBand discovery shows it where the topology file has it");
    } else if (seen_.is_traced(near)) {
      say("as_planned", "traces show it where the topology file has it");
    } else {
      say("unknown", "neither LLDP, InfiniBand discovery nor a trace has shown its ports");
    }
  }

  std::optional<double> speed_of(PortId port) const {
    for (const PortId end : {port, far_end(port)}) {
      const PortHistory* history = evidence_.ports().current(end);
      if (history == nullptr || history->level(Metric::UP) == 0) continue;
      if (const auto gbps = history->level(Metric::SPEED_GBPS); gbps > 0) return gbps;
    }
    return std::nullopt;
  }

  void add_speeds(PortId near, api::CableReading& cable) {
    if (const auto planned = topology_.speed_gbps(near)) cable.set_planned_gbps(*planned);
    if (cable.has_planned_gbps() || joins_stand_in(topology_, near)) return;
    const bool to_hosts = topology_.is_nic(near);
    const DeviceId leaf = topology_.owner(to_hosts ? far_end(near) : near);
    const auto [entry, fresh] = speeds_.try_emplace({leaf, to_hosts});
    for (const PortId port : topology_.device(leaf).ports) {
      if (!fresh || topology_.is_nic(far_end(port)) != to_hosts) continue;
      if (const auto gbps = speed_of(port)) ++entry->second[*gbps];
    }
    if (const auto usual = usual_of(entry->second, analyzer::DefectOptions().least_agreement))
      cable.set_usual_gbps(*usual);
    for (const auto& [gbps, count] : entry->second) {
      if (count > 1 || gbps != speed_of(far_end(near))) cable.set_fastest_like_gbps(gbps);
    }
  }

  const Evidence& evidence_;
  const Topology& topology_;
  const SeenCables& seen_;
  const Faults& faults_;
  Time since_;
  Interval probed_;
  std::vector<analyzer::Recabling> recablings_;
  std::map<size_t, const analyzer::Recabling*> miscabled_;  // by cable
  // By leaf, and by whether the ports lead to hosts.
  std::map<std::pair<DeviceId, bool>, Votes> speeds_;
};

// The engine's own come last, and so replace any older word of them.
std::vector<api::Incident> gather_incidents(const analyzer::Engine& engine,
                                            std::vector<api::Incident> incidents) {
  const analyzer::Memory& memory = engine.tracker().memory();
  for (const auto* list : {&memory.ended, &memory.tracked}) {
    for (const stored::Tracked& it : *list) {
      const std::string& id = it.incident().id();
      if (id.empty() && list == &memory.ended) continue;
      if (!id.empty()) std::erase_if(incidents, [&](const auto& old) { return old.id() == id; });
      incidents.push_back(it.incident());
    }
  }
  return incidents;
}

// A cable between two leaves has the same near end whichever of them is asked about.
std::set<PortId> uplinks_of(const Topology& topology, const std::set<DeviceId>& leaves,
                            api::CableReadings& readings) {
  std::set<PortId> uplinks;
  for (const DeviceId leaf : leaves) {
    const Device& device = topology.device(leaf);
    if (device.is_stand_in() ||
        std::any_of(device.ports.begin(), device.ports.end(),
                    [&](PortId it) { return joins_stand_in(topology, it); })) {
      readings.add_warnings(
          "Some switches do not show, so the uplinks to and from those are left out.");
    }
    for (const PortId port : device.ports) {
      if (topology.is_nic(far_end(port)) || joins_stand_in(topology, port)) continue;
      const DeviceId other = topology.owner(far_end(port));
      const bool turned = topology.device(other).name < device.name && serves_nics(topology, other);
      uplinks.insert(turned ? far_end(port) : port);
    }
  }
  return uplinks;
}

}  // namespace

api::CableReadings read_cables(const analyzer::Engine& engine, const SeenCables& seen,
                               std::vector<api::Incident> resolved, std::span<const DeviceId> hosts,
                               const Question& question) {
  const Evidence& evidence = engine.evidence();
  const Topology& topology = evidence.topology();
  const std::vector<api::Incident> incidents = gather_incidents(engine, std::move(resolved));
  const Faults faults(evidence, incidents);
  CableReader reader(evidence, seen, faults, question);

  api::CableReadings readings;
  *readings.mutable_at() = to_stamp(evidence.now());
  *readings.mutable_probes_from() = to_stamp(reader.probed().from);
  *readings.mutable_probes_to() = to_stamp(reader.probed().to);
  for (const api::Incident& it : incidents) {
    if (!it.id().empty()) readings.add_incidents(it.id());
  }
  std::set<DeviceId> leaves;
  for (const DeviceId id : hosts) {
    const Device& host = topology.device(id);
    readings.add_hosts(host.name);
    if (host.ports.empty()) readings.add_hosts_without_cables(host.name);
    for (const PortId nic : host.ports) {
      reader.read(nic, *readings.add_cables());
      if (question.uplinks && !topology.is_nic(far_end(nic)))
        leaves.insert(topology.owner(far_end(nic)));
    }
  }
  for (const PortId port : uplinks_of(topology, leaves, readings))
    reader.read(port, *readings.add_cables());
  reader.add_unseen(
      [&](const Port& near, const Port& far) {
        return std::find(hosts.begin(), hosts.end(), near.device) != hosts.end() ||
               (leaves.contains(near.device) && !topology.device(far.device).is_host);
      },
      readings);
  return readings;
}

}  // namespace fabricscope::acceptance
