#pragma once

#include <set>

#include "analyzer/detect/detector.h"

namespace fabricscope::analyzer {

struct MiscablingOptions {
  // The two ends of a swap are often reported within moments of each other.
  Duration confirm_for = 5s;
  // Discovery sees a fabric bit by bit, and a part of one is full of odd ones out.
  Duration steady_for = 3min;
  // Any more share one further incident, since the file is then the likelier mistake.
  size_t most_incidents = 8;
  // Judgement: a fabric may be uneven on purpose.
  double odd_one_out_confidence = 0.7;
};

// miscabling: cables are seen in other ports than the topology file has; those that have taken each
// other's ports are one fault. With no file, a NIC is on another rail or plane than its like, or a
// switch is short of an uplink. It looks once at each topology.
class MiscablingDetector : public Detector {
 public:
  explicit MiscablingDetector(MiscablingOptions options = {}) : options_(options) {}

  const char* name() const override { return "miscabling"; }
  Family family() const override { return Family::kCabling; }
  void recall(const Evidence& evidence, const Memory& memory) override;
  std::vector<Finding> detect(const Evidence& evidence) override;
  std::optional<std::string> recovered(const Evidence& evidence,
                                       stored::Tracked& tracked) const override;

 private:
  bool is_judged(const Evidence& evidence) const { return judged_ == evidence.generation(); }
  std::vector<Finding> compare_with_file(const Topology& topology) const;
  std::vector<Finding> find_odd_ones(const Topology& topology) const;

  MiscablingOptions options_;
  uint64_t judged_ = 0;  // the generation of the evidence that `findings_` are of
  std::vector<Finding> findings_;
  std::set<std::string> followed_;  // every subject of its incidents
};

}  // namespace fabricscope::analyzer
