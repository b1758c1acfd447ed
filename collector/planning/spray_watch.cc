#include "collector/planning/spray_watch.h"

#include <algorithm>

namespace fabricscope::collector {
namespace {

// Most legs have a choice of ways, so a sample fills up long before this many draws for each.
constexpr size_t kDrawsPerSample = 8;
// Until enough agents have started to draw a sample from.
constexpr Duration kRetrySampleAfter = 5s;

// The first hop is the same whatever the switches choose.
bool shows_a_choice(const std::vector<TraceHop>& hops) {
  return hops.size() > 1 && std::any_of(hops.begin() + 1, hops.end(),
                                        [](const TraceHop& hop) { return hop.has_value(); });
}

}  // namespace

bool contradict(const std::vector<TraceHop>& a, const std::vector<TraceHop>& b) {
  for (size_t hop = 0; hop < std::min(a.size(), b.size()); ++hop) {
    if (a[hop] && b[hop] && a[hop] != b[hop]) return true;
  }
  return false;
}

void SprayWatch::on_trace(LegRef leg, const std::vector<TraceHop>& hops) {
  has_traces_ |= shows_a_choice(hops);
  round_wanted_ |= contradict(leg.leg().hops().unpack(), hops);
  if (!leg.tracing().sampled) return;
  Sample& sample = samples_.at({leg.planned->flow.id, leg.direction});
  // The agent repeats a trace that was cut short by itself.
  if (sample.finding != Finding::kOpen || !shows_a_choice(hops)) return;
  take(sample, hops);
  if (sample.finding == Finding::kOpen) table_.ask_for_trace(leg);
}

void SprayWatch::take(Sample& sample, const std::vector<TraceHop>& hops) const {
  if (contradict(sample.last, hops)) {
    ++sample.changes;
    sample.agreements = 0;
  } else if (!sample.last.empty()) {
    ++sample.agreements;
  }
  sample.last = hops;
  if (std::all_of(sample.forms.begin(), sample.forms.end(),
                  [&](const auto& form) { return contradict(form, hops); })) {
    sample.forms.push_back(hops);
  }
  if (sample.changes >= options_.repeats || sample.forms.size() >= options_.repeats) {
    sample.finding = Finding::kWavers;
  } else if (sample.agreements >= options_.repeats) {
    sample.finding = Finding::kSteady;
  }
}

void SprayWatch::begin_round(Time now) {
  const std::vector<PortId>& nics = pool_.topology().nics();
  std::map<std::pair<FlowId, Direction>, LegRef> drawn;
  for (size_t draw = 0; draw < kDrawsPerSample * options_.sample_legs &&
                        drawn.size() < options_.sample_legs && !nics.empty();
       ++draw) {
    const std::vector<FlowTable::End>& ends = table_.flows_from(nics[random_() % nics.size()]);
    if (ends.empty()) continue;
    const LegRef leg{ends[random_() % ends.size()].planned, direction_of(random_() % 2 == 0)};
    const auto ways = pool_.routes().ways(pool_.leaf(leg.leg().from), pool_.leaf(leg.leg().to));
    if (leg.leg().source_port != 0 && ways.count > 1) {
      drawn.emplace(std::pair(leg.planned->flow.id, leg.direction), leg);
    }
  }
  next_round_ = now + kRetrySampleAfter;
  if (drawn.size() < options_.fewest_legs) return;
  for (const auto& [key, leg] : drawn) add_sample(leg);
  round_wanted_ = false;
  round_ends_ = now + options_.longest_round;
}

void SprayWatch::add_sample(LegRef leg) {
  Sample& sample = samples_[{leg.planned->flow.id, leg.direction}];
  sample.leaves = {pool_.leaf(leg.leg().from), pool_.leaf(leg.leg().to)};
  if (const auto hops = leg.leg().hops().unpack(); shows_a_choice(hops)) take(sample, hops);
  leg.tracing().sampled = true;
  table_.ask_for_trace(leg);
}

SprayWatch::Tally SprayWatch::tally(std::optional<DeviceId> without_leaf) const {
  Tally tally;
  for (const auto& [key, sample] : samples_) {
    if (sample.leaves[0] == without_leaf || sample.leaves[1] == without_leaf) continue;
    tally.steady += sample.finding == Finding::kSteady ? 1 : 0;
    tally.wavering += sample.finding == Finding::kWavers ? 1 : 0;
    tally.open += sample.finding == Finding::kOpen ? 1 : 0;
  }
  return tally;
}

// Trouble at one leaf, however lively, leaves the legs between other leaves steady.
bool SprayWatch::wavers_everywhere(bool count_open) const {
  const auto legs = [&](const Tally& it) {
    return it.steady + it.wavering + (count_open ? it.open : 0);
  };
  const auto fewest = static_cast<double>(options_.fewest_legs);
  const Tally all = tally(std::nullopt);
  if (legs(all) < fewest || all.wavering < options_.sprayed_share * legs(all)) return false;
  for (const auto& [key, sample] : samples_) {
    for (const DeviceId leaf : sample.leaves) {
      const Tally others = tally(leaf);
      if (legs(others) >= fewest && others.wavering <= options_.cleared_share * legs(others)) {
        return false;
      }
    }
  }
  return true;
}

void SprayWatch::review(Time now) {
  if (samples_.empty()) {
    if (now >= next_round_ && (sprayed_ || (round_wanted_ && has_traces_))) begin_round(now);
    return;
  }
  std::erase_if(samples_, [&](const auto& it) { return table_.find(it.first.first) == nullptr; });
  const Tally all = tally(std::nullopt);
  // Legs that are still open count against either finding, until the time is up.
  const bool late = now >= round_ends_;
  const double legs = all.steady + all.wavering + (late ? 0 : all.open);
  if (wavers_everywhere(!late)) {
    sprayed_ = true;
  } else if (legs >= static_cast<double>(options_.fewest_legs) &&
             all.steady >= (1 - options_.cleared_share) * legs) {
    sprayed_ = false;
  } else if (!late && all.open > 0) {
    return;
  }
  end_round(now);
}

void SprayWatch::end_round(Time now) {
  for (const auto& [key, sample] : std::exchange(samples_, {})) {
    const LegRef leg{table_.find(key.first), key.second};
    leg.tracing().sampled = false;
    if (sprayed_) table_.touch(pool_.topology().owner(leg.leg().from));
  }
  next_round_ = now + (sprayed_ ? options_.hold_while_sprayed : options_.hold);
}

}  // namespace fabricscope::collector
