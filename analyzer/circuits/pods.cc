#include "analyzer/circuits/pods.h"

#include <algorithm>

#include "common/base/text.h"
#include "common/fabric/tiers.h"

namespace fabricscope::circuits {

Result<Pods> Pods::of(const Topology& topology) {
  if (!topology.has_circuits()) return fail("the topology marks no link as a circuit");
  Pods pods(topology);
  pods.find_pods();
  FABRICSCOPE_TRY(pods.find_shape());
  FABRICSCOPE_TRY(pods.find_wiring());
  return pods;
}

void Pods::find_pods() {
  const Topology& topology = *topology_;
  std::vector<DeviceId> switches;
  for (uint32_t id = 0; id < topology.devices().size(); ++id) {
    const Device& device = topology.devices()[id];
    if (!device.is_host && !device.ports.empty()) switches.push_back(DeviceId{id});
  }
  sort_by_name(topology, switches);
  for (const DeviceId device : switches) {
    const auto fresh = static_cast<uint32_t>(pods_.size());
    if (places_.try_emplace(device, Place{fresh}).second) {
      pods_.emplace_back();
      for (std::vector<DeviceId> open = {device}; !open.empty();) {
        const Device& it = topology.device(open.back());
        open.pop_back();
        for (const PortId port : it.ports) {
          const DeviceId next = topology.owner(far_end(port));
          if (!topology.is_circuit(port) && !topology.device(next).is_host &&
              places_.try_emplace(next, Place{fresh}).second)
            open.push_back(next);
        }
      }
    }
    Place& place = places_.at(device);
    place.is_leaf = serves_nics(topology, device);
    auto& list = place.is_leaf ? pods_[place.pod].leaves : pods_[place.pod].spines;
    place.number = static_cast<uint32_t>(list.size());
    list.push_back(device);
  }
}

Result<> Pods::find_shape() {
  const Topology& topology = *topology_;
  shape_ = {.pods = static_cast<uint32_t>(pods_.size()),
            .spines = static_cast<uint32_t>(pods_[0].spines.size())};
  for (const Pod& pod : pods_) {
    const std::string& name =
        topology.device((pod.leaves.empty() ? pod.spines : pod.leaves)[0]).name;
    if (pod.leaves.empty() || pod.spines.empty())
      return fail("the pod of {} lacks {}", name, pod.leaves.empty() ? "leaves" : "spines");
    if (pod.spines.size() != shape_.spines) {
      return fail("the pod of {} has {} with no host, and the first pod {}", name,
                  count_of(pod.spines.size(), "switch"), shape_.spines);
    }
    shape_.leaves_per_pod =
        std::max(shape_.leaves_per_pod, static_cast<uint32_t>(pod.leaves.size()));
    for (const DeviceId leaf : pod.leaves) {
      std::map<DeviceId, uint32_t> cables;
      for (const PortId port : topology.device(leaf).ports) ++cables[topology.owner(far_end(port))];
      for (const DeviceId spine : pod.spines) {
        if (shape_.links == 0) shape_.links = cables[spine];
        if (cables[spine] == shape_.links && shape_.links > 0) continue;
        return fail("{} has {} to {}, and every leaf needs as many to each spine of its pod",
                    topology.device(leaf).name, count_of(cables[spine], "cable"),
                    topology.device(spine).name);
      }
    }
  }
  if (shape_.pods > PodShape::kMostPods || shape_.spines > PodShape::kMostSpines ||
      shape_.leaves() > PodShape::kMostLeaves ||
      uint64_t{shape_.leaves()} * shape_.uplinks() > PodShape::kMostUplinksInAll)
    return fail("it has too many pods, leaves or spines to plan for");
  return {};
}

Result<> Pods::find_wiring() {
  const Topology& topology = *topology_;
  for (uint32_t id = 0; id < topology.link_count(); id += 2) {
    const PortId port{id};
    if (!topology.is_circuit(port)) continue;
    const auto a = places_.find(topology.owner(port));
    const auto b = places_.find(topology.owner(far_end(port)));
    if (a == places_.end() || b == places_.end() || a->second.is_leaf || b->second.is_leaf ||
        a->second.number != b->second.number) {
      return fail("the circuit {} does not join two spines with the same place in their pods",
                  topology.cable_name(link_from(port)));
    }
    ++wiring_[{std::min(a->second.pod, b->second.pod), std::max(a->second.pod, b->second.pod),
               a->second.number}];
  }
  return {};
}

std::optional<uint32_t> Pods::leaf_number(DeviceId device) const {
  const auto found = places_.find(device);
  if (found == places_.end() || !found->second.is_leaf) return std::nullopt;
  return found->second.pod * shape_.leaves_per_pod + found->second.number;
}

DeviceId Pods::leaf(uint32_t number) const {
  return pods_[shape_.pod_of(number)].leaves[number % shape_.leaves_per_pod];
}

void Pods::add_names(api::CircuitPlan& plan) const {
  for (const Pod& pod : pods_) {
    api::CircuitPlan::Pod& it = *plan.add_pods();
    for (const DeviceId leaf : pod.leaves) it.add_leaves(topology_->device(leaf).name);
    while (static_cast<uint32_t>(it.leaves_size()) < shape_.leaves_per_pod) it.add_leaves();
    for (const DeviceId spine : pod.spines) it.add_spines(topology_->device(spine).name);
  }
}

}  // namespace fabricscope::circuits
