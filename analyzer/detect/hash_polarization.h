#pragma once

#include "analyzer/detect/detector.h"
#include "analyzer/hashing/pool_look.h"

namespace fabricscope::analyzer {

struct HashPolarizationOptions {
  PoolLookOptions look;
  // In a day of looks at a fair fabric. The same chance at one look makes a suspicion, which only
  // asks for traces.
  double false_alarm_chance = 1e-3;
  // Each pool is looked at this often up to this many NICs, and beyond them less often by the
  // square root: every 226 s at 131,072.
  Duration look_every = 10s;
  double small_up_to_nics = 256;
  // Longer than the collector takes to notice spraying, a reroute or a misleading switch.
  Duration confirm_for = 30s;
  // To resolve, this many legs of the suspects must spread, and twice as many as do not.
  uint32_t legs_to_recover = 32;
};

// Switches whose choice among equal-cost links follows from a choice that a leg made before. The
// cause is how the fabric is configured, so there is one incident for all of them. Its `covers` are
// links that the legs avoid, across which more flows are worth tracing.
class HashPolarizationDetector : public Detector {
 public:
  static constexpr const char* kName = "hash_polarization";

  explicit HashPolarizationDetector(HashPolarizationOptions options = {}) : options_(options) {}

  const char* name() const override { return kName; }
  Family family() const override { return Family::kSettings; }
  std::vector<Finding> detect(const Evidence& evidence) override;
  bool revise(const Evidence& evidence, const stored::Tracked& open,
              Finding& finding) const override;
  std::optional<std::string> recovered(const Evidence& evidence,
                                       stored::Tracked& tracked) const override;

 private:
  Duration period(const Evidence& evidence) const;
  bool has_seen_all() const;
  // Returns whether the finding may have changed.
  bool take_due_looks(const Evidence& evidence);
  double evidence_to_suspect() const;
  void conclude(const Evidence& evidence);

  HashPolarizationOptions options_;
  uint64_t generation_ = 0;
  uint64_t version_ = 0;  // a new log begins its generations again
  std::optional<ChoiceMap> map_;
  std::vector<std::optional<PoolLook>> looks_;  // by pool
  int64_t last_second_ = 0;
  std::optional<Finding> finding_;
  Time rerouted_at_;
};

}  // namespace fabricscope::analyzer
