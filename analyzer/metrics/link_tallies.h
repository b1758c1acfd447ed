#pragma once

#include <limits>
#include <vector>

#include "analyzer/evidence/evidence.h"

namespace fabricscope::analyzer {

inline constexpr float kNotKnown = std::numeric_limits<float>::quiet_NaN();

struct Mean {
  float sum = 0;
  float count = 0;

  void add(float sample) {
    if (!std::isnan(sample)) *this += {sample, 1};
  }
  Mean& operator+=(const Mean& other) {
    sum += other.sum;
    count += other.count;
    return *this;
  }
  float value() const { return count > 0 ? sum / count : kNotKnown; }
};

// What the last minute shows of one flow.
struct FlowSample {
  FlowSample(const Evidence& evidence, FlowSlot slot, const HostProbes::Current& current);

  std::array<float, 2> loss{kNotKnown, kNotKnown};  // by direction
  float round_trip_s = kNotKnown;
  float added_delay_s = kNotKnown;  // above its own baseline
  float host_delay_s = kNotKnown;
};

// Each flow counts the same, so follow-up probes, which go where loss is, do not raise a mean.
struct ProbeMeans {
  Mean loss;
  Mean added_delay_s;

  ProbeMeans& operator+=(const ProbeMeans& other) {
    loss += other.loss;
    added_delay_s += other.added_delay_s;
    return *this;
  }
};

// What probes and counters say of every link. Vectors are by link, and rates are per second.
struct LinkTallies {
  explicit LinkTallies(const Topology& topology);

  void add_flow(const LegTable& legs, FlowSlot slot, const FlowSample& sample);
  void add_port(const Evidence& evidence, PortId port);

  std::vector<ProbeMeans> probes;  // of the legs that are known to cross it
  std::vector<float> bytes;
  std::vector<float> load;
  std::vector<float> errors;
  std::vector<float> discards;
  std::vector<float> pauses;
  std::vector<float> marks;
  // These two are by device.
  std::vector<Mean> host_delay_s;
  std::vector<float> retransmits;
};

// What is not known adds nothing, and the sum is not known until something has been added.
inline void add_known(float& sum, float value) {
  if (!std::isnan(value)) sum = std::isnan(sum) ? value : sum + value;
}

}  // namespace fabricscope::analyzer
