#pragma once

#include <memory>
#include <vector>

#include "analyzer/detect/flow_collision.h"

namespace fabricscope::analyzer {

// Follows findings from tick to tick, so that one fault is one incident. An incident opens when its
// finding has persisted, follows it as it changes, and resolves only on evidence of recovery.
class IncidentTracker {
 public:
  IncidentTracker(std::vector<std::unique_ptr<Detector>> detectors, Memory memory);

  void step(const Evidence& evidence);

  // `amend(tracked)` for each incident that is open, to add what no detector knows.
  template <class Amend>
  void amend_open(Amend amend) {
    for (stored::Tracked& it : memory_.tracked) {
      if (it.incident().state() == "open") amend(it);
    }
  }

  // Adds the traces that would tell the causes of its faults.
  void ask(const Evidence& evidence, wire::ProbeRequest& request) {
    collisions_.ask(evidence, memory_.tracked, request);
  }
  void adopt(stored::Tracked open);
  void set_logging(bool on) { is_logging_ = on; }
  // For evidence that begins again.
  void forget_flows() { collisions_ = FlowCollisions(); }

  // Oldest first.
  std::vector<api::Incident> open() const;
  std::vector<api::Incident> take_resolved() { return std::exchange(resolved_, {}); }
  const Memory& memory() const { return memory_; }
  // Open incidents, and faults that are not yet confirmed.
  const std::vector<stored::Tracked>& tracked() const { return memory_.tracked; }

 private:
  struct Found;

  void add_event(api::Incident& incident, Time now, const std::string& text) const;
  void update(const Evidence& evidence, stored::Tracked& tracked, Finding finding) const;
  void carry_over(const Evidence& evidence, stored::Tracked& tracked) const;
  std::vector<Found> gather(const Evidence& evidence);
  std::map<size_t, int> kin_of(const Evidence& evidence, const Found& found,
                               const std::set<size_t>& related) const;
  std::vector<std::optional<size_t>> match(const Evidence& evidence,
                                           const std::vector<Found>& findings) const;
  bool join_another(const Evidence& evidence, Found& found);
  void follow(const Evidence& evidence, std::vector<Found> findings);
  void look_for_recoveries(const Evidence& evidence);
  const Detector* detector_of(const stored::Tracked& tracked) const;
  void resolve(Time now, stored::Tracked& tracked, const std::string& reason);

  std::vector<std::unique_ptr<Detector>> detectors_;
  FlowCollisions collisions_;
  Memory memory_;
  uint64_t generation_ = 0;  // of the evidence that its names are those of
  bool has_stand_ins_ = false;
  bool is_logging_ = true;
  std::vector<api::Incident> resolved_;
};

}  // namespace fabricscope::analyzer
