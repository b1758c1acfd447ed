#include "analyzer/recovery/cover.h"

#include <algorithm>

#include "analyzer/detect/detector.h"
#include "analyzer/recovery/action.h"
#include "analyzer/recovery/policy.h"
#include "analyzer/recovery/silences.h"
#include "analyzer/recovery/targets.h"

namespace fabricscope::recovery {
namespace {

// Two reports, in which what has just come back is heard of.
constexpr Duration kNewsAgainAfter = 20s;
// A scheduler takes a host back before its links have trained.
constexpr Duration kLinksUpWithin = 2min;
// A link that routing went round counts as down until a trace happens on it.
constexpr Duration kFoundAgainWithin = 3min;
// A fault's onset is known only so well, and a scheduler is asked only so often.
constexpr Duration kOnsetSlack = 45s;
// Of a leaf's hosts, as it takes for their lost carriers to be put down to the leaf.
constexpr double kMostOfALeaf = 0.8;

}  // namespace

Cover::Cover(const Topology& topology, const Journal& journal, Time now)
    : topology_(topology), now_(now) {
  for (const auto& [id, silence] : journal.silences()) {
    const api::Silence& shown = silence.shown();
    const Time from = from_timestamp(shown.starts_at());
    if (now < from) continue;
    spells_.push_back({id, from, shown.has_ends_at() ? from_timestamp(shown.ends_at()) : now + 1s,
                       shown.source() == kOperatorSource ? kNewsAgainAfter : kLinksUpWithin});
    for (const Component& it : components_of(topology, silence)) add(it);
  }
  for (const auto& [id, action] : journal.actions()) {
    const api::Action& shown = action.shown();
    const auto target = has_begun(action) && !shown.dry_run() && !is_in(action, state::kFailed) &&
                                shown.effect() == effect::kDisable
                            ? locate(topology, shown.target())
                            : std::nullopt;
    if (!target) continue;
    spells_.push_back({id, from_micros(action.began_us()),
                       is_open(action) ? now + 1s : from_timestamp(shown.ended_at()),
                       kNewsAgainAfter, &action});
    add(*target);
  }
}

void Cover::add(const Component& component) {
  if (component.is_device()) devices_.emplace(component.id, spells_.size() - 1);
  for (const PortId port : component.ports(topology_))
    cables_.emplace(number(cable_at(port)), spells_.size() - 1);
}

bool Cover::holds(const Spell& spell, const api::Incident& incident) const {
  const bool is_down = incident.kind() == "link_down";
  // The fault that called for an action is still to be repaired.
  if (spell.action != nullptr &&
      (!is_down || incident.id() == spell.action->shown().incident().id()))
    return false;
  if (now_ < spell.until) return true;
  const Time last_seen = from_timestamp(incident.last_seen_at());
  const bool by_traces = is_down && !analyzer::has_evidence(incident, "port") &&
                         analyzer::has_evidence(incident, "paths");
  return last_seen >= spell.from &&
         last_seen <= spell.until + (by_traces ? kFoundAgainWithin : spell.grace);
}

// The one that began first.
template <class Holds>
const Cover::Spell* Cover::find(const Index& index, uint32_t key, Holds holds) const {
  const Spell* first = nullptr;
  for (auto [it, end] = index.equal_range(key); it != end; ++it) {
    const Spell& spell = spells_[it->second];
    if (holds(spell) && (first == nullptr || spell.from < first->from)) first = &spell;
  }
  return first;
}

const Cover::Spell* Cover::over(const Component& suspect, const api::Incident& incident) const {
  const auto holds_it = [&](const Spell& it) { return holds(it, incident); };
  const auto on_cable = [&](PortId port) {
    return find(cables_, number(cable_at(port)), holds_it);
  };
  if (!suspect.is_device()) return on_cable(PortId{suspect.id});
  if (const Spell* own = find(devices_, suspect.id, holds_it)) return own;

  // A host's links go down with its leaf, and a leaf's with all its hosts.
  if (incident.kind() != "link_down" && incident.kind() != "link_flap") return nullptr;
  const Spell* any = nullptr;
  double covered = 0;
  double all = 0;
  for (const PortId port : suspect.ports(topology_)) {
    if (!topology_.is_nic(port) && !topology_.is_nic(far_end(port))) continue;
    ++all;
    if (const Spell* spell = on_cable(port)) {
      any = spell;
      ++covered;
    }
  }
  return covered >= kMostOfALeaf * all ? any : nullptr;
}

// It is more likely than not to be at something that is covered.
const Cover::Spell* Cover::over(const api::Incident& incident) const {
  if (spells_.empty()) return nullptr;
  const Spell* first = nullptr;
  double covered = 0;
  double all = 0;
  for (const api::Suspect& it : incident.suspects()) {
    all += it.confidence();
    const auto suspect = analyzer::place_of(topology_, it);
    const Spell* spell = suspect ? over(*suspect, incident) : nullptr;
    if (spell == nullptr) continue;
    if (first == nullptr) first = spell;
    covered += it.confidence();
  }
  return covered > all / 2 ? first : nullptr;
}

std::string Cover::of(const api::Incident& incident) const {
  const Spell* spell = over(incident);
  return spell == nullptr ? "" : spell->id;
}

std::string Cover::of_cause(const api::Incident& incident) const {
  const Spell* spell = over(incident);
  return spell != nullptr && from_timestamp(incident.opened_at()) >= spell->from - kOnsetSlack
             ? spell->id
             : "";
}

std::string Cover::at_work_on(const Component& component) const {
  const auto is_in_force = [&](const Spell& it) { return it.action == nullptr && now_ < it.until; };
  for (const PortId port : component.ports(topology_)) {
    if (const Spell* spell = find(cables_, number(cable_at(port)), is_in_force)) return spell->id;
  }
  return "";
}

}  // namespace fabricscope::recovery
