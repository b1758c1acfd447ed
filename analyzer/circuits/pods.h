#pragma once

#include "analyzer/circuits/demand.h"
#include "common/fabric/topology.h"

namespace fabricscope::circuits {

// A topology as pods that only circuits join. Pods, and the leaves and spines of each, are numbered
// in the order of their names. The topology must outlive it.
class Pods {
 public:
  // Fails, with the reason, if it has no circuit or is not made of like pods.
  static Result<Pods> of(const Topology& topology);

  const PodShape& shape() const { return shape_; }
  const Wiring& wiring() const { return wiring_; }
  // Nothing for what is no leaf.
  std::optional<uint32_t> leaf_number(DeviceId device) const;
  // Requires a leaf that exists: a pod may have fewer than the largest.
  DeviceId leaf(uint32_t number) const;
  DeviceId spine(uint32_t pod, uint32_t number) const { return pods_[pod].spines[number]; }
  void add_names(api::CircuitPlan& plan) const;

 private:
  struct Pod {
    std::vector<DeviceId> leaves;
    std::vector<DeviceId> spines;
  };
  struct Place {
    uint32_t pod = 0;
    uint32_t number = 0;
    bool is_leaf = false;
  };

  explicit Pods(const Topology& topology) : topology_(&topology) {}
  void find_pods();
  Result<> find_shape();
  Result<> find_wiring();

  const Topology* topology_;
  std::vector<Pod> pods_;
  std::map<DeviceId, Place> places_;
  PodShape shape_;
  Wiring wiring_;
};

}  // namespace fabricscope::circuits
