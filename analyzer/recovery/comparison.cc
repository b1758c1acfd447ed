#include "analyzer/recovery/comparison.h"

#include <algorithm>
#include <set>

#include "analyzer/counters/link_counters.h"
#include "analyzer/detect/loss_account.h"
#include "analyzer/localize/component_set.h"
#include "analyzer/recovery/targets.h"
#include "common/base/text.h"

namespace fabricscope::recovery {
namespace {

using CableState = stored::Silence::Cable;

constexpr size_t kMostChangesListed = 20;
// Less than this many losses or errors, or than this many times the other side's, is chance.
constexpr double kFewestToCompare = 10;
constexpr double kTimesToDiffer = 4;

void read_ports(const Evidence& evidence, LinkId cable, CableState& state) {
  for (const PortId port : {from_port(cable), to_port(cable)}) {
    const analyzer::PortHistory* history = evidence.ports().current(port);
    if (history == nullptr) continue;
    const analyzer::LinkCounters link(evidence, link_into(port));
    // Coming up counts errors that say nothing of its health.
    const analyzer::Count errors =
        link.count_while_up(*history, evidence.view_window(), [](const analyzer::Period& it) {
          return std::max(it.count(Metric::RX_ERRORS), it.count(Metric::RX_CRC_ERRORS));
        });
    if (errors.over > Duration()) state.set_errors(state.errors() + errors.total);
    if (const auto gbps = history->level(Metric::SPEED_GBPS); gbps > 0)
      state.set_speed_gbps(std::min(*gbps, state.has_speed_gbps() ? state.speed_gbps() : *gbps));
    if (const auto up = history->level(Metric::UP))
      state.set_up(*up != 0 && (!state.has_up() || state.up()));
    for (const auto& [what, value] : {std::pair("transceiver", &history->facts().transceiver()),
                                      std::pair("firmware", &history->facts().firmware())}) {
      const std::string name = fmt::format("{} of {}", what, evidence.topology().port_name(port));
      if (!value->empty()) (*state.mutable_facts())[name] = *value;
    }
  }
}

// The same, whichever end the topology lists first.
std::string lasting_name(const Topology& topology, LinkId cable) {
  const std::string one = topology.port_name(from_port(cable));
  const std::string other = topology.port_name(to_port(cable));
  return std::min(one, other) + "<->" + std::max(one, other);
}

std::vector<CableState> measure(const Situation& situation, std::span<const Component> components,
                                api::Condition& condition) {
  const Evidence& evidence = situation.evidence;
  const Topology& topology = situation.topology();
  std::set<LinkId> cables;
  for (const Component& component : components) {
    for (const PortId port : component.ports(topology)) cables.insert(cable_at(port));
  }
  condition.Clear();
  analyzer::ComponentSet elsewhere;
  for (const OpenFault& it : situation.faults) {
    if (!it.suspect || !it.is_fresh(evidence.now())) continue;
    const auto has_it = [&](const Component& own) { return contains(topology, own, *it.suspect); };
    if (std::ranges::any_of(components, has_it)) {
      condition.add_incidents(it.incident().id());
    } else if (it.incident().has_loss_ratio()) {
      elsewhere.add(*it.suspect);
    }
  }

  std::vector<CableState> states;
  std::set<analyzer::LegId> counted;
  Tally all;
  for (const LinkId cable : cables) {
    CableState& state = states.emplace_back();
    state.set_name(lasting_name(topology, cable));
    read_ports(evidence, cable, state);
    for (const analyzer::LegId leg : Component::cable(cable).certain_legs(evidence.legs())) {
      Tally own = evidence.flows().tally(leg, evidence.view_window());
      if (elsewhere.greatest_share(evidence.routes(), evidence.legs().path(leg)) > 0)
        own = {own.sent - own.lost, 0};
      state.set_sent(state.sent() + own.sent);
      state.set_lost(state.lost() + own.lost);
      if (counted.insert(leg).second) all += own;
    }
    if (state.sent() >= 1) condition.set_cables_probed(condition.cables_probed() + 1);
    if (state.has_errors()) condition.set_errors(condition.errors() + state.errors());
  }
  *condition.mutable_at() = to_timestamp(situation.now);
  condition.set_cables(static_cast<uint32_t>(cables.size()));
  condition.set_probes_sent(all.whole_sent());
  condition.set_probes_lost(all.whole_lost());
  return states;
}

struct Changes {
  std::vector<std::string> worse;
  std::vector<std::string> better;
  std::vector<std::string> other;
  bool some_unprobed = false;

  void add(bool is_worse, std::string text) {
    (is_worse ? worse : better).push_back(std::move(text));
  }

  void compare_probes(const CableState& was, const CableState& is) {
    const Tally before{was.sent(), was.lost()};
    const Tally after{is.sent(), is.lost()};
    if (before.sent >= 1 && after.sent < 1) {
      some_unprobed = true;
      return add(true, is.name() + " carried probes, and carries none now.");
    }
    const auto exceeds = [](const Tally& one, const Tally& another) {
      return one.lost >= kFewestToCompare && one.ratio() > kTimesToDiffer * another.ratio();
    };
    if (exceeds(after, before) || (after.sent >= 1 && exceeds(before, after))) {
      add(exceeds(after, before), fmt::format("Across {}, {}; before, {}.", is.name(),
                                              analyzer::lost_of(after), analyzer::lost_of(before)));
    }
  }

  void compare(const CableState& was, const CableState& is) {
    const std::string& name = is.name();
    if (was.has_up() && is.has_up() && was.up() != is.up()) {
      add(was.up(), name + (was.up() ? " was up, and is down." : " was down, and is up."));
    } else {
      compare_probes(was, is);
    }
    if (was.has_speed_gbps() && is.has_speed_gbps() && was.speed_gbps() != is.speed_gbps()) {
      add(is.speed_gbps() < was.speed_gbps(), fmt::format("{} ran at {:g} Gb/s, and runs at {:g}.",
                                                          name, was.speed_gbps(), is.speed_gbps()));
    }
    const double fewer = std::min(was.errors(), is.errors());
    if (was.has_errors() && is.has_errors() &&
        std::max(was.errors(), is.errors()) >= std::max(kFewestToCompare, kTimesToDiffer * fewer)) {
      add(is.errors() > was.errors(),
          fmt::format("{} counts {} errors a minute; before, {}.", name,
                      analyzer::format_amount(is.errors()), analyzer::format_amount(was.errors())));
    }
    for (const auto& [what, value] : std::map(is.facts().begin(), is.facts().end())) {
      const auto earlier = was.facts().find(what);
      if (earlier != was.facts().end() && earlier->second != value)
        other.push_back(fmt::format("The {} was {}, and is {}.", what, earlier->second, value));
    }
  }

  void compare_incidents(const Situation& situation, const api::Silence& shown) {
    const auto lists = [](const api::Condition& condition, const std::string& id) {
      return std::count(condition.incidents().begin(), condition.incidents().end(), id) > 0;
    };
    for (const OpenFault& it : situation.faults) {
      const api::Incident& incident = it.incident();
      if (!lists(shown.after(), incident.id())) continue;
      const bool is_old = lists(shown.before(), incident.id());
      some_unprobed |= incident.kind() == "link_down";
      (is_old ? other : worse)
          .push_back(fmt::format("{} is {}: {}.", incident.id(), is_old ? "still seen" : "new",
                                 incident.summary()));
    }
    for (const std::string& id : shown.before().incidents()) {
      if (!lists(shown.after(), id)) better.push_back(id + " is no longer seen.");
    }
  }
};

}  // namespace

void record_before(const Situation& situation, std::span<const Component> components,
                   stored::Silence& silence) {
  const std::vector<CableState> states =
      measure(situation, components, *silence.mutable_shown()->mutable_before());
  silence.mutable_before()->Assign(states.begin(), states.end());
}

bool compare_after(const Situation& situation, std::span<const Component> components,
                   stored::Silence& silence) {
  api::Silence& shown = *silence.mutable_shown();
  std::map<std::string, CableState> now;
  for (CableState& it : measure(situation, components, *shown.mutable_after()))
    now[it.name()] = std::move(it);
  Changes changes;
  changes.compare_incidents(situation, shown);
  for (const CableState& was : silence.before()) {
    if (const auto is = now.extract(was.name())) {
      changes.compare(was, is.mapped());
    } else {
      changes.some_unprobed = true;
      changes.add(true, was.name() + " is no longer in the topology.");
    }
  }
  for (const auto& [name, is] : now) {
    if (shown.has_before()) changes.other.push_back(name + " is new.");
  }

  const bool can_tell = shown.before().probes_sent() > 0 && shown.after().probes_sent() > 0;
  const char* unless_worse = !changes.better.empty() ? "better"
                             : can_tell              ? "as_before"
                                                     : "unknown";
  shown.set_verdict(changes.worse.empty() ? unless_worse : "worse");
  shown.clear_changes();
  std::vector<std::string> all = changes.worse;
  for (const auto* list : {&changes.better, &changes.other})
    all.insert(all.end(), list->begin(), list->end());
  for (size_t at = 0; at < std::min(all.size(), kMostChangesListed); ++at)
    shown.add_changes(all[at]);
  if (all.size() > kMostChangesListed)
    shown.add_changes(fmt::format("And {} more.", format_count(all.size() - kMostChangesListed)));
  return !changes.some_unprobed;
}

}  // namespace fabricscope::recovery
