#pragma once

#include "common/base/time.h"

namespace fabricscope::analyzer {

// One flow's round trip against its own past. It takes the median of each report.
class RoundTrip {
 public:
  // The least rise that counts. Switch pipelines and cable lengths differ by less.
  static constexpr float kLeastRiseNs = 10'000;

  // `weight` is how much of a routine report's worth the sample is; 0 keeps it out of the baseline.
  void add(Time at, uint32_t network_ns, uint32_t host_ns, float weight) {
    latest_ns_ = network_ns;
    host_ns_ = host_ns;
    const float rise = static_cast<float>(network_ns) - baseline_ns_;
    if (learned() &&
        rise > std::max({kLeastRiseNs, kLeastRiseShare * baseline_ns_, kSpreads * spread_ns_})) {
      if (slow_since_ == Time()) slow_since_ = at;
      slow_for_ms_ = static_cast<uint32_t>((at - slow_since_) / 1ms);
      return;
    }
    slow_since_ = Time();
    slow_for_ms_ = 0;
    if (weight <= 0) return;
    const bool first = samples_ == 0;
    samples_ = std::min(samples_ + weight, kMemory);
    const float share = weight / samples_;
    baseline_ns_ += rise * share;
    if (!first) spread_ns_ += (std::abs(rise) - spread_ns_) * share;
  }

  bool learned() const { return samples_ >= kSamplesToLearn; }
  bool slow() const { return slow_since_ != Time(); }
  // Whether the latest report shows any queueing at all, which takes far less than `slow` does.
  bool raised() const {
    return learned() && static_cast<float>(latest_ns_) - baseline_ns_ >
                            std::max(kLeastQueueNs, kSpreads * spread_ns_);
  }
  // From the first slow report to the latest.
  Time slow_since() const { return slow_since_; }
  Duration slow_for() const { return std::chrono::milliseconds(slow_for_ms_); }
  float baseline_ns() const { return baseline_ns_; }
  // 0 for no sample.
  uint32_t latest_ns() const { return latest_ns_; }
  uint32_t host_ns() const { return host_ns_; }

 private:
  // 200 kB at 400 Gb/s. No switch drops packets for want of buffer with less queued.
  static constexpr float kLeastQueueNs = 4000;
  static constexpr float kSamplesToLearn = 2.5;
  // In routine reports, so about five minutes.
  static constexpr float kMemory = 30;
  static constexpr float kLeastRiseShare = 0.75;
  // Of the mean absolute deviation: about five standard deviations.
  static constexpr float kSpreads = 6;

  Time slow_since_;
  uint32_t slow_for_ms_ = 0;
  uint32_t latest_ns_ = 0;
  uint32_t host_ns_ = 0;
  float baseline_ns_ = 0;
  float spread_ns_ = 0;
  float samples_ = 0;
};

}  // namespace fabricscope::analyzer
