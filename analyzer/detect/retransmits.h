#pragma once

#include "analyzer/counters/retry_map.h"
#include "analyzer/detect/counter_detector.h"

namespace fabricscope::analyzer {

struct RetransmitOptions {
  Duration window = 2min;
  // A NIC is a witness if it counts in this many readings, and for this share of its packets. Sound
  // links with FEC lose under one packet in ten billion.
  uint32_t fewest_periods = 3;
  double least_ratio = 1e-8;
  // Its group is a fault with this many events over this long, by when probes would have found any
  // loss that they can.
  double fewest_events = 30;
  Duration lasting = 60s;
  // A sender that is told to slow down for this share of its packets is losing them to congestion.
  double congested_share = 1e-3;
  // With no receiver to go by, NICs under more leaves than this point at no one place.
  size_t most_faults = 4;
};

// Drivers count a loss as a retransmission, or as what caused one, or as both.
std::optional<double> resends_in(const Period& period);

// packet_loss that is too faint for probes: NICs keep retransmitting or timing out. The senders
// that do, and the receivers that see gaps, narrow it to the links between them. It is quiet for a
// peer that has died, for congestion, on a sprayed fabric, and where another incident lies on the
// way.
class RetransmitDetector : public CounterDetector {
 public:
  static constexpr const char* kName = "retransmits";

  explicit RetransmitDetector(RetransmitOptions options = {})
      : CounterDetector(10s, options.window), options_(options) {}

  const char* name() const override { return kName; }
  bool only_narrows() const override { return true; }
  bool accounts_for(Time /*since*/, const Symptom& /*symptom*/) const override { return false; }
  void recall(const Evidence& evidence, const Memory& memory) override;

 private:
  std::vector<Finding> find(const Evidence& evidence) override;
  std::optional<std::string> why_over(const Evidence& evidence, const Component& suspect,
                                      const stored::Tracked& tracked) const override;
  std::optional<std::string> part_of(const stored::Tracked& tracked) const override;

  std::vector<RetryGroup> find_groups(const Evidence& evidence) const;
  bool is_explained(const Topology& topology, const RetryGroup& group) const;

  RetransmitOptions options_;
  // The cables and devices of other incidents that lose packets, and the ids of those.
  std::map<std::string, std::string> faulty_;
};

}  // namespace fabricscope::analyzer
