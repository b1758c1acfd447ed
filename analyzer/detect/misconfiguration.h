#pragma once

#include "analyzer/detect/detector.h"

namespace fabricscope::analyzer {

struct MisconfigurationOptions {
  // A host that is starting sets its MTU, addresses and routes one after another.
  Duration settle_for = 15s;
  // A NIC's MTU is odd when at least this share of its peers agree on another.
  double least_agreement = 0.7;
  uint32_t fewest_unroutable = 20;
};

// misconfiguration: a NIC whose MTU differs from its peers', that is up without its address or a
// usable GID, or that has no route to its peers. The same fault on all of a host's NICs is the
// host's. An MTU that is too small on a link between switches shows as loss, and is found there.
class MisconfigurationDetector : public Detector {
 public:
  // A NIC with an odd MTU still carries traffic, and any other fault on it is a second incident.
  enum class Scope : uint8_t { kAddressesAndRoutes, kMtu };

  explicit MisconfigurationDetector(Scope scope, MisconfigurationOptions options = {})
      : scope_(scope), options_(options) {}

  const char* name() const override {
    return scope_ == Scope::kMtu ? "odd_mtu" : "misconfiguration";
  }
  Family family() const override { return scope_ == Scope::kMtu ? Family::kMtu : Family::kFabric; }
  std::vector<Finding> detect(const Evidence& evidence) override;
  std::optional<std::string> recovered(const Evidence& evidence,
                                       stored::Tracked& tracked) const override;

 private:
  void find_odd_payloads(const Evidence& evidence);

  Scope scope_;
  MisconfigurationOptions options_;
  // The NICs whose largest payload is not their peers', and what theirs is.
  std::map<PortId, uint32_t> odd_payloads_;
  uint64_t nic_changes_ = 0;  // that those are up to date with
};

}  // namespace fabricscope::analyzer
