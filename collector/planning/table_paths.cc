#include "collector/planning/table_paths.h"

#include <algorithm>

namespace fabricscope::collector {

bool TablePaths::governs(const Leg& leg) const {
  return leg.source_port == 0 && pool_.has(leg.to) &&
         pool_.transport(leg.to) == wire::TRANSPORT_INFINIBAND;
}

void TablePaths::on_survey(Time now, const wire::Survey& survey) {
  tables_.on_survey(now, survey);
  surveyed_ |= survey.infiniband();
}

void TablePaths::on_dark(const Flow& flow) {
  const auto has_a_choice = [](const Leg& leg) { return leg.hops().size() > 1 && leg.hops()[1]; };
  if (dark_.contains(flow.id) || std::any_of(flow.legs.begin(), flow.legs.end(), has_a_choice))
    dark_[flow.id].last_at = reviewed_at_;
}

ForwardingTables::Way TablePaths::follow(const Leg& leg) const {
  if (!governs(leg)) return {};
  return tables_.follow(leg.from, leg.to, pool_.contact(leg.to).lid);
}

void TablePaths::place(Time now, FlowId id, Changes& changes) {
  Planned* planned = flows_.find(id);
  if (planned == nullptr) return;
  for (const Direction direction : kDirections) place(now, {planned, direction}, changes);
}

void TablePaths::place(Time now, LegRef leg, Changes& changes) {
  const Leg& known = leg.leg();
  const FlowId id = leg.planned->flow.id;
  ForwardingTables::Way way = follow(known);
  if (way.hops.empty()) return;
  if (way.astray) astray_.insert(id);
  if (const auto dark = dark_.find(id); dark != dark_.end() && dark->second.doubted)
    way.hops.assign(leg.planned->switches, std::nullopt);
  // A leg with no record is taken for the set of all shortest ways already.
  if (known.is_traced() ? way.hops == known.hops() : !way.hops[0]) return;
  changes.push_back(flows_.set_path(leg, way.hops, now));
}

void TablePaths::review(Time now, Changes& changes) {
  reviewed_at_ = now;
  tables_.forget_before(now - options_.believed_for);
  review_darkness(now, changes);
  review_lids(now, changes);
  if (std::exchange(surveyed_, false)) {
    for (const FlowId id : std::exchange(astray_, {})) place(now, id, changes);
  }
  for (size_t seen = 0; seen < options_.most_legs_at_once;) {
    const auto device = tables_.take_changed();
    if (!device) break;
    const std::vector<LegRef> legs = legs_at(*device);
    for (const LegRef leg : legs) place(now, leg, changes);
    seen += legs.size();
  }
}

// A leg that starts at a switch with no table is listed nowhere.
std::vector<LegRef> TablePaths::legs_at(DeviceId device) const {
  std::vector<LegRef> legs = flows_.legs_through(device);
  const auto add_unlisted = [&](const std::vector<FlowTable::End>& ends, Direction direction) {
    for (const FlowTable::End& end : ends) {
      const std::vector<TraceHop> hops = end.planned->flow.leg(direction).hops().unpack();
      if (hops.empty() || !hops[0]) legs.push_back({end.planned, direction});
    }
  };
  for (const PortId nic : pool_.under(device)) {
    add_unlisted(flows_.flows_from(nic), Direction::kForward);
    add_unlisted(flows_.flows_to(nic), Direction::kReverse);
  }
  return legs;
}

// The switch at which a leg is rerouted is on its new path, and its table has changed.
bool TablePaths::is_vouched_for(const Flow& flow, Time since) const {
  for (const Leg& leg : flow.legs) {
    for (const TraceHop& hop : follow(leg).hops) {
      if (hop && tables_.heard_at(pool_.topology().owner(*hop)) >= since) return true;
    }
  }
  return false;
}

// While a flow stays dark nothing has rerouted it, and its path is what accuses the right link.
void TablePaths::review_darkness(Time now, Changes& changes) {
  for (auto next = dark_.begin(); next != dark_.end();) {
    const auto entry = next++;
    const FlowId id = entry->first;
    Darkness& darkness = entry->second;
    if (now - darkness.last_at < options_.news_within) continue;
    const Planned* planned = flows_.find(id);
    if (planned == nullptr ||
        is_vouched_for(planned->flow, darkness.last_at - options_.darkness_lag)) {
      dark_.erase(entry);
    } else if (std::exchange(darkness.doubted, true)) {
      continue;
    }
    place(now, id, changes);
  }
}

void TablePaths::review_lids(Time now, Changes& changes) {
  if (tables_.empty()) return;
  const std::vector<PortId>& nics = pool_.topology().nics();
  const bool first = lids_.empty();
  lids_.resize(nics.size());
  for (size_t at = 0; at < nics.size(); ++at) {
    const uint32_t lid = pool_.has(nics[at]) ? pool_.contact(nics[at]).lid : 0;
    if (std::exchange(lids_[at], lid) == lid || first) continue;
    for (const FlowTable::End& end : flows_.flows_to(nics[at]))
      place(now, {end.planned, Direction::kForward}, changes);
    for (const FlowTable::End& end : flows_.flows_from(nics[at]))
      place(now, {end.planned, Direction::kReverse}, changes);
  }
}

}  // namespace fabricscope::collector
