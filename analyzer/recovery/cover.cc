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
constexpr Duration kTrainedWithin = 1min;
// No kind of incident takes longer to resolve once its fault is gone.
constexpr Duration kResolvedWithin = 6min;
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
    if (holds_target(action) && !shown.dry_run()) acted_on_.insert(shown.incident().id());
    const auto target = action.out_since_us() != 0 && shown.effect() == effect::kDisable
                            ? locate(topology, shown.target())
                            : std::nullopt;
    if (!target) continue;
    spells_.push_back({id, from_micros(action.out_since_us()),
                       is_out(action) ? now + 1s : from_micros(action.back_at_us()), kTrainedWithin,
                       &action});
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
  // What is out of service goes unseen, repaired or not.
  if (spell.action == nullptr && acted_on_.contains(incident.id())) return false;
  const Time open_until =
      incident.has_resolved_at() ? from_timestamp(incident.resolved_at()) : now_;
  if (open_until - spell.until > kResolvedWithin) return false;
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
  const Spell* spell = component.is_device()
                           ? find(devices_, component.id, is_in_force)
                           : find(cables_, number(cable_at(PortId{component.id})), is_in_force);
  return spell == nullptr ? "" : spell->id;
}

}  // namespace fabricscope::recovery
