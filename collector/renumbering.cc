#include "collector/renumbering.h"

#include <unordered_set>

namespace fabricscope::collector {
namespace {

std::optional<PortId> same_nic(const Topology& from, const Topology& to, uint32_t id) {
  if (id >= from.link_count()) return std::nullopt;
  const Port& port = from.port(PortId{id});
  const auto host = to.find_host(from.device(port.device).name);
  return host ? to.find_port(*host, port.name) : std::nullopt;
}

// What a trace heard was an address, whichever port the topology now gives that to.
bool renumber_hops(const Topology& from, const Topology& to, bool knows_more,
                   wire::PathRecord& path) {
  for (int32_t& hop : *path.mutable_hops()) {
    // It may have answered from an address that is known only now.
    if (hop < 0 && !knows_more) continue;
    const auto address =
        hop < 0 ? std::nullopt : from.port(PortId{static_cast<uint32_t>(hop)}).address;
    const auto port = address ? to.find_address(*address) : std::nullopt;
    if (!port) return false;
    hop = static_cast<int32_t>(number(*port));
  }
  return true;
}

void renumber_flows(const Topology& from, const Topology& to,
                    const std::unordered_set<uint64_t>& lost, wire::PlanRecord& plan) {
  google::protobuf::RepeatedPtrField<wire::PlanRecord::Flow> flows;
  flows.Swap(plan.mutable_flows());
  for (wire::PlanRecord::Flow& flow : flows) {
    const auto src = same_nic(from, to, flow.src());
    const auto dst = same_nic(from, to, flow.dst());
    if (!src || !dst || lost.contains(flow.id())) continue;
    flow.set_src(number(*src));
    flow.set_dst(number(*dst));
    *plan.add_flows() = std::move(flow);
  }
}

}  // namespace

void renumber(const Topology& from, const Topology& to, std::vector<wire::Record>& records) {
  bool knows_more = false;
  for (uint32_t id = 0; id < to.link_count() && !knows_more; ++id) {
    const auto& address = to.port(PortId{id}).address;
    knows_more = address && !from.find_address(*address);
  }
  // Their paths are from forwarding tables, and are simply worked out again.
  std::unordered_set<uint64_t> untraceable;
  for (const wire::Record& record : records) {
    for (const wire::PlanRecord::Flow& flow : record.plan().flows()) {
      if (flow.forward_port() == 0 && flow.reverse_port() == 0) untraceable.insert(flow.id());
    }
  }
  std::unordered_set<uint64_t> lost;
  for (wire::Record& record : records) {
    if (record.has_path() && !untraceable.contains(record.path().flow()) &&
        !renumber_hops(from, to, knows_more, *record.mutable_path()))
      lost.insert(record.path().flow());
  }
  std::erase_if(records, [&](const wire::Record& it) {
    return it.has_path() &&
           (lost.contains(it.path().flow()) || untraceable.contains(it.path().flow()));
  });
  for (wire::Record& record : records) {
    if (record.has_topology()) *record.mutable_topology() = to.to_message();
    if (record.has_plan()) renumber_flows(from, to, lost, *record.mutable_plan());
  }
}

}  // namespace fabricscope::collector
