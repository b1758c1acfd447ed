#include "collector/plan_shelf.h"

namespace fabricscope::collector {

wire::PlanRecord PlanShelf::publish(Time now, const std::string& agent, bool sprayed,
                                    const std::function<void(wire::Plan&)>& complete) {
  const auto [entry, fresh] = plans_.try_emplace(agent);
  Shelved& shelved = entry->second;
  if (fresh) shelved.host = planner_.pool().topology().find_host(agent);
  shelved.earlier_version = shelved.plan.version();
  shelved.earlier_flows.clear();
  for (const wire::Plan::Flow& flow : shelved.plan.probed()) {
    shelved.earlier_flows.push_back(FlowId{flow.id()});
  }
  writer_.write(shelved.host, sprayed, shelved.plan);
  complete(shelved.plan);
  // Starting from the clock keeps versions fresh even for a collector that has lost its store.
  last_version_ = std::max(last_version_ + 1, static_cast<uint64_t>(to_micros(now)));
  shelved.plan.set_version(last_version_);
  return writer_.record(agent, shelved.host, shelved.plan);
}

const wire::Plan* PlanShelf::find(const std::string& agent) const {
  const auto found = plans_.find(agent);
  return found == plans_.end() ? nullptr : &found->second.plan;
}

std::optional<FlowId> PlanShelf::probed(const std::string& agent, uint64_t version,
                                        uint32_t position) const {
  const auto found = plans_.find(agent);
  if (found == plans_.end()) return std::nullopt;
  const Shelved& shelved = found->second;
  if (version == shelved.plan.version() &&
      position < static_cast<uint32_t>(shelved.plan.probed_size())) {
    return FlowId{shelved.plan.probed(static_cast<int>(position)).id()};
  }
  if (version == shelved.earlier_version && position < shelved.earlier_flows.size()) {
    return shelved.earlier_flows[position];
  }
  return std::nullopt;
}

std::vector<DeviceId> PlanShelf::hosts_tracing_too_fast() const {
  std::vector<DeviceId> hosts;
  for (const auto& [agent, shelved] : plans_) {
    // Tracing slower than it might does no harm, and is put right with the host's next plan.
    if (shelved.host &&
        planner_.trace_interval(*shelved.host) > Duration(shelved.plan.trace_interval_us())) {
      hosts.push_back(*shelved.host);
    }
  }
  return hosts;
}

std::vector<wire::PlanRecord> PlanShelf::records() const {
  std::vector<wire::PlanRecord> records;
  records.reserve(plans_.size());
  for (const auto& [agent, shelved] : plans_) {
    records.push_back(writer_.record(agent, shelved.host, shelved.plan));
  }
  return records;
}

}  // namespace fabricscope::collector
