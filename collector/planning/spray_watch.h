#pragma once

#include <map>
#include <vector>

#include "collector/planning/flow_table.h"

namespace fabricscope::collector {

struct SprayWatchOptions {
  size_t sample_legs = 32;
  size_t fewest_legs = 6;
  // A leg wavers once its path has changed this often, or taken this many forms, and is steady
  // once this many repeats in a row agree. One reroute changes a path once.
  uint32_t repeats = 3;
  // Even with only two ways to take, spraying makes two legs in three waver. A flapping link moves
  // half of the legs at most, unless they are those of its own leaf.
  double sprayed_share = 0.6;
  double cleared_share = 0.2;
  Duration longest_round = 2min;
  // From the end of one round to the next.
  Duration hold = 20s;
  Duration hold_while_sprayed = 60s;
};

// Finds out whether switches choose a way for each packet instead of each flow, as with packet
// spraying or adaptive routing. A trace then looks exact and is wrong. In a round, a sample of legs
// is traced again and again. There is one at the start, one after any path is seen to change, and
// one every so often while packets are sprayed.
class SprayWatch {
 public:
  SprayWatch(const NicPool& pool, FlowTable& table, uint64_t seed, SprayWatchOptions options = {})
      : pool_(pool), table_(table), random_(seed), options_(options) {}

  bool sprayed() const { return sprayed_; }
  void restore(bool sprayed) { sprayed_ = sprayed; }

  // Call before the leg takes the trace.
  void on_trace(LegRef leg, const std::vector<TraceHop>& hops);
  void review(Time now);

 private:
  enum class Finding : uint8_t { kOpen, kSteady, kWavers };
  struct Sample {
    std::array<DeviceId, 2> leaves{};
    std::vector<std::vector<TraceHop>> forms;
    std::vector<TraceHop> last;
    uint32_t changes = 0;
    uint32_t agreements = 0;  // in a row
    Finding finding = Finding::kOpen;
  };
  struct Tally {
    double steady = 0;
    double wavering = 0;
    double open = 0;
  };

  void begin_round(Time now);
  void add_sample(LegRef leg);
  void take(Sample& sample, const std::vector<TraceHop>& hops) const;
  Tally tally(std::optional<DeviceId> without_leaf) const;
  bool wavers_everywhere(bool count_open) const;
  void end_round(Time now);

  const NicPool& pool_;
  FlowTable& table_;
  Random random_;
  SprayWatchOptions options_;
  bool sprayed_ = false;
  bool has_traces_ = false;
  bool round_wanted_ = true;
  Time next_round_;
  Time round_ends_;
  std::map<std::pair<FlowId, Direction>, Sample> samples_;  // empty between rounds
};

// Whether two traces of one leg name different ports at some hop.
bool contradict(const std::vector<TraceHop>& a, const std::vector<TraceHop>& b);

}  // namespace fabricscope::collector
