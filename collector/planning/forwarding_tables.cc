#include "collector/planning/forwarding_tables.h"

#include <algorithm>

#include "common/base/text.h"

namespace fabricscope::collector {
namespace {

constexpr size_t kUnicastLids = 0xc000;
// Stands in a table for a LID that cannot be reached.
constexpr uint8_t kNoExit = 255;
// A Path holds no longer way round a missing link. A loop ends here too.
constexpr size_t kMostExtraSwitches = 2;

}  // namespace

void ForwardingTables::on_survey(Time now, const wire::Survey& survey) {
  if (!survey.infiniband()) return;
  const wire::Survey::Forwarding& forwarding = survey.forwarding();
  if (forwarding.adaptive() || forwarding.ports().empty()) {
    if (by_name_.erase(survey.device()) > 0) place(survey.device(), nullptr);
    return;
  }
  Table fresh{forwarding.ports().substr(0, kUnicastLids), {}, now};
  for (const wire::Survey::Port& port : survey.ports()) {
    const wire::Survey::Neighbour& far = port.neighbour();
    const uint8_t number = parse_number<uint8_t>(port.name()).value_or(kNoExit);
    if (number != kNoExit && far.is_switch() && !far.port_names().empty())
      fresh.cables.push_back({number, far.device(), far.port_names(0)});
  }
  std::shared_ptr<Table>& known = by_name_[survey.device()];
  if (known && known->ports == fresh.ports && known->cables == fresh.cables) {
    known->heard_at = now;
    return;
  }
  known = std::make_shared<Table>(std::move(fresh));
  place(survey.device(), known);
}

void ForwardingTables::take_over(const ForwardingTables& earlier) {
  for (const auto& [name, table] : earlier.by_name_) {
    if (by_name_.emplace(name, table).second) place(name, table);
  }
}

void ForwardingTables::forget_before(Time heard_at) {
  for (auto next = by_name_.begin(); next != by_name_.end();) {
    const auto entry = next++;
    if (entry->second->heard_at >= heard_at) continue;
    place(entry->first, nullptr);
    by_name_.erase(entry);
  }
}

void ForwardingTables::place(const std::string& name, std::shared_ptr<const Table> table) {
  const auto device = topology_.match_device(name);
  if (!device || topology_.device(*device).is_host) return;
  changed_.insert(*device);
  switches_.resize(topology_.devices().size());
  Switch& it = switches_[index(*device)] = {std::move(table), {}};
  if (!it.table) return;
  for (const Cable& cable : it.table->cables) {
    it.leads_to.resize(std::max<size_t>(it.leads_to.size(), cable.port + 1U));
    it.leads_to[cable.port] = end_of(*device, cable);
  }
}

// The topology may be behind the survey, and a way through a cable that has moved would look sound.
TraceHop ForwardingTables::end_of(DeviceId device, const Cable& cable) const {
  const auto near = topology_.match_port(device, std::to_string(cable.port));
  if (!near) return std::nullopt;
  const PortId far = far_end(*near);
  const bool agrees = !topology_.is_nic(far) &&
                      topology_.match_device(cable.far_device) == topology_.owner(far) &&
                      (!topology_.has_name(far) ||
                       topology_.match_port(topology_.owner(far), cable.far_port) == far);
  return agrees ? TraceHop(far) : std::nullopt;
}

Time ForwardingTables::heard_at(DeviceId device) const {
  const Table* table = switches_.empty() ? nullptr : switches_[index(device)].table.get();
  return table == nullptr ? Time() : table->heard_at;
}

TraceHop ForwardingTables::next_hop(DeviceId device, uint32_t lid) const {
  const Switch& it = switches_[index(device)];
  if (!it.table || lid == 0 || lid >= it.table->ports.size()) return std::nullopt;
  const auto port = static_cast<uint8_t>(it.table->ports[lid]);
  return port < it.leads_to.size() ? it.leads_to[port] : std::nullopt;
}

ForwardingTables::Way ForwardingTables::follow(PortId from, PortId to, uint32_t lid) const {
  const size_t shortest = routes_.switches_between(from, to).value_or(0);
  const DeviceId last = topology_.owner(far_end(to));
  DeviceId here = topology_.owner(far_end(from));
  Way way;
  if (shortest == 0 || switches_.empty() || !switches_[index(here)].table) {
    way.hops.resize(shortest);
    return way;
  }
  way.hops.reserve(shortest + kMostExtraSwitches);
  way.hops.emplace_back(far_end(from));
  size_t direct = 1;  // the hops that are on a shortest way
  while (here != last && way.hops.size() < shortest + kMostExtraSwitches) {
    const TraceHop next = next_hop(here, lid);
    if (!next) break;
    here = topology_.owner(*next);
    way.hops.push_back(next);
    if (way.hops.size() + routes_.distance(here, last) == shortest) direct = way.hops.size();
  }
  if (here == last) return way;
  way.astray = direct < way.hops.size();
  way.hops.resize(direct);
  way.hops.resize(shortest);
  return way;
}

std::optional<DeviceId> ForwardingTables::take_changed() {
  if (changed_.empty()) return std::nullopt;
  return changed_.extract(changed_.begin()).value();
}

}  // namespace fabricscope::collector
