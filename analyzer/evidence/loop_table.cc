#include "analyzer/evidence/loop_table.h"

#include <algorithm>
#include <set>

#include "common/fabric/loops.h"

namespace fabricscope::analyzer {
namespace {

// Losses that are further apart are of different spells.
constexpr Duration kLoopSpellGap = 120s;
// A streak holds until its NIC's next routine report.
constexpr Duration kStreakHoldsFor = 15s;
// Of two NICs together. One's report may have been cut a round early.
constexpr uint32_t kStreaksOfTwo = 2 * kLoopStreakToTell - 1;

// A stray loss just before a cable dies makes one.
constexpr uint32_t kLeaksOfALossyCable = 2;

// At a background loss of 1e-5, two million cables reach these by chance about once in three years.
constexpr double kFewestLoopLosses = 8;
constexpr double kFewestOfEachWitness = 3;
constexpr double kFewestOfALoneWitness = 14;
constexpr double kLeastLoopLoss = 0.002;
// A NIC's own cable costs its loops through spines as many probes as its loop through the leaf.
constexpr double kTimesItsLeafLoop = 5;

// A cable that went on losing as it did would pass this many losses' worth once in a thousand.
constexpr double kLossesWorthToClear = 7;
constexpr uint32_t kFewestCleanProbes = 100;
constexpr uint32_t kMostCleanProbes = 6000;
constexpr Duration kLeastCleanTime = 20s;

constexpr double kShareOfASwitch = 0.8;
constexpr Duration kLeastPeriodToTime = 5s;
constexpr double kWeightOfAPace = 0.05;

uint32_t whole_seconds(Time time) { return static_cast<uint32_t>(time.time_since_epoch() / 1s); }

}  // namespace

bool LoopTable::Denial::is_dead() const {
  return lost_at - dead_at <= kStreakHoldsFor && leaks < kLeaksOfALossyCable;
}

LoopTable::LoopTable(const Topology& topology)
    : topology_(topology),
      planes_(topology),
      probed_at_(planes_.count() > 0 ? topology.link_count() / 2 : 0),
      has_worked_(probed_at_.size()) {}

void LoopTable::add(Interval period, DeviceId host, const wire::LoopReport& report) {
  const Time at = period.to;
  const PortId nic{report.nic()};
  const int loops = report.uplinks_size() + 1;
  if (report.nic() >= topology_.link_count() || topology_.owner(nic) != host ||
      !planes_.can_loop(nic) || report.delivered_size() != loops ||
      report.lost_size() != report.streaks_size() ||
      (!report.lost().empty() && report.lost_size() != loops))
    return;
  problems_.erase(nic);
  if (!report.problem().empty()) problems_[nic] = report.problem();
  uint64_t& delivered = delivered_[std::chrono::floor<std::chrono::seconds>(at)];
  const auto counts_of = [&](int loop) {
    delivered += report.delivered(loop);
    Counts counts{.delivered = report.delivered(loop), .is_whole = report.problem().empty()};
    if (report.lost().empty()) return counts;
    counts.lost = report.lost(loop);
    counts.streak = report.streaks(loop);
    return counts;
  };
  const Counts own = counts_of(0);
  count(at, cable_at(nic), nic, own);
  if (own.delivered > 0 && period.length() >= kLeastPeriodToTime) {
    const double pace =
        (static_cast<double>(own.delivered) + own.lost) / to_seconds(period.length());
    pace_ += (pace - pace_) * (pace_ == 0 ? 1 : kWeightOfAPace);
  }
  const bool is_sound = own.lost == 0 && own.delivered > 0 && !denied_.contains(cable_at(nic));
  for (int loop = 1; loop < loops; ++loop) {
    const PortId uplink{report.uplinks(loop - 1)};
    if (number(uplink) >= topology_.link_count() || topology_.is_nic(far_end(uplink)) ||
        topology_.owner(uplink) != topology_.owner(far_end(nic)))
      continue;
    const Counts counts = counts_of(loop);
    if (is_sound || counts.lost == 0) {
      count(at, cable_at(uplink), nic, counts);
    } else if (const auto it = denied_.find(cable_at(uplink));
               it != denied_.end() && own.delivered > 0) {
      // It may be the uplink's, and this NIC's clean reports count.
      it->second.clean = 0;
    }
  }
}

void LoopTable::count(Time at, PortId cable, PortId nic, Counts counts) {
  if (counts.delivered == 0 && counts.lost == 0) return;
  probed_at_[index(cable) / 2] = whole_seconds(at);
  if (counts.delivered > 0) has_worked_[index(cable) / 2] = true;
  const auto entry = counts.lost > 0 ? witnesses_.try_emplace(cable).first : witnesses_.find(cable);
  const Tally tally{static_cast<double>(counts.delivered) + counts.lost,
                    static_cast<double>(counts.lost)};
  if (const auto denied = denied_.find(cable); denied != denied_.end()) {
    Denial& denial = denied->second;
    denial.has_carrier = true;
    if (counts.lost > 0) {
      denial.lost_at = at;
      denial.clean = 0;
      denial.tally += tally;
      denial.leaks += counts.streak > 0 && counts.lost > counts.streak ? 1 : 0;
      if (counts.delivered == 0 && counts.streak > 2 * kLoopStreakAlone) denial.leaks = 0;
    } else if (counts.is_whole) {
      denial.clean += std::min(counts.delivered, kMostCleanProbes);
    }
    if (denial.clean >= denial.clean_needed && at - denial.lost_at >= kLeastCleanTime) {
      denied_.erase(denied);
      witnesses_.erase(cable);
      ++changes_;
      is_grouped_ = false;
      return;
    }
  }
  if (entry == witnesses_.end()) return;
  Witnesses& witnesses = entry->second;
  auto witness = std::ranges::find(witnesses, nic, &Witness::nic);
  if (witness == witnesses.end() && counts.lost == 0) return;
  if (witness == witnesses.end())
    witness = witnesses.insert(witness, {.nic = nic, .first_lost_at = at});
  witness->tally += tally;
  witness->streak = counts.streak;
  if (counts.lost == 0) return;
  ++witness->lossy_reports;
  witness->lost_at = at;
  judge(at, cable, witnesses);
}

bool LoopTable::is_credible(PortId cable, const Witness& witness) const {
  if (cable == cable_at(witness.nic)) return true;
  const auto own = witnesses_.find(cable_at(witness.nic));
  return own == witnesses_.end() || own->second.empty() ||
         witness.tally.lost >= kTimesItsLeafLoop * own->second.front().tally.lost;
}

void LoopTable::judge(Time at, PortId cable, const Witnesses& witnesses) {
  Tally tally;
  Time since = at;
  uint64_t streaks = 0;
  uint32_t streaking = 0;
  uint32_t losing = 0;
  bool lasts = false;
  for (const Witness& it : witnesses) {
    if (!is_credible(cable, it)) continue;
    tally += it.tally;
    since = std::min(since, it.first_lost_at);
    if (it.streak > 0 && at - it.lost_at <= kStreakHoldsFor) {
      streaks += it.streak;
      ++streaking;
    }
    losing += it.tally.lost >= kFewestOfEachWitness ? 1 : 0;
    lasts |= it.lossy_reports > 1;
  }
  const bool is_own = topology_.is_nic(cable) || topology_.is_nic(far_end(cable));
  // A NIC's cable has no other witness, and no other cable to be taken for.
  const bool is_dead =
      streaks >= (is_own ? kLoopStreakToTell : (streaking > 1 ? kStreaksOfTwo : kLoopStreakAlone));
  const bool is_lossy =
      lasts && tally.ratio() >= kLeastLoopLoss &&
      tally.lost >= (is_own || losing > 1 ? kFewestLoopLosses : kFewestOfALoneWitness);
  if (!is_dead && !is_lossy) return;
  const bool is_new = !denied_.contains(cable);
  Denial& denial = deny(at, cable, is_dead ? at : since);
  if (is_new) denial.tally = tally;
  if (is_dead) denial.dead_at = at;
  if (denial.is_dead()) return;
  denial.clean_needed = static_cast<uint32_t>(std::clamp<double>(
      kLossesWorthToClear / tally.ratio(), kFewestCleanProbes, kMostCleanProbes));
}

LoopTable::Denial& LoopTable::deny(Time at, PortId cable, Time since) {
  const auto [entry, fresh] =
      denied_.try_emplace(cable, Denial{.since = since,
                                        .lost_at = at,
                                        .has_worked = has_worked_[index(cable) / 2],
                                        .clean_needed = kFewestCleanProbes});
  changes_ += fresh ? 1 : 0;
  is_grouped_ &= !fresh;
  return entry->second;
}

void LoopTable::on_carrier_lost(Time at, PortId nic) {
  if (!planes_.can_loop(nic)) return;
  Denial& denial = deny(at, cable_at(nic), at);
  denial.lost_at = denial.dead_at = at;
  denial.has_carrier = false;
  denial.clean = denial.leaks = 0;
  problems_.erase(nic);
}

void LoopTable::on_tick(Time now) {
  now_ = now;
  if (planes_.count() == 0) return;
  // Which of a switch's cables are probed changes with time alone.
  is_grouped_ &= denied_.empty();
  delivered_.erase(
      delivered_.begin(),
      delivered_.lower_bound(std::chrono::floor<std::chrono::seconds>(now - kLoopSpellGap)));
  for (auto next = witnesses_.begin(); next != witnesses_.end();) {
    const auto here = next++;
    Witnesses& own = here->second;
    own.erase(std::remove_if(own.begin(), own.end(),
                             [&](const Witness& it) { return now - it.lost_at > kLoopSpellGap; }),
              own.end());
    if (own.empty()) witnesses_.erase(here);
  }
}

LoopTable::ByName LoopTable::release() const {
  ByName all;
  for (const auto& [cable, denial] : denied_)
    all.push_back({{topology_.port_name(cable), topology_.port_name(far_end(cable))}, denial});
  return all;
}

void LoopTable::adopt(const ByName& earlier) {
  for (const auto& [ends, denial] : earlier) {
    const auto port = topology_.find_port(ends[0]);
    if (port && topology_.port_name(far_end(*port)) == ends[1] && planes_.can_loop(*port))
      deny(denial.lost_at, cable_at(*port), denial.since) = denial;
  }
}

bool LoopTable::is_probed(PortId port) const {
  return !probed_at_.empty() && probed_at_[index(port) / 2] > 0 &&
         Time(probed_at_[index(port) / 2] * 1s) >= now_ - kProbedWithin;
}

bool LoopTable::is_denied(PortId port) const {
  if (denied_.empty()) return false;
  faults();
  return denied_.contains(cable_at(port)) ||
         std::ranges::binary_search(denied_switches_, topology_.owner(port)) ||
         std::ranges::binary_search(denied_switches_, topology_.owner(far_end(port)));
}

// A leaf is judged by its NICs' cables, and again by its uplinks. Parallel cables are one
// neighbour.
bool LoopTable::is_most_of(DeviceId device, const std::vector<PortId>& cables) const {
  if (cables.size() < 2) return false;
  for (const bool to_nics : {true, false}) {
    std::set<DeviceId> neighbours;
    double all = 0;
    double known = 0;
    double lost = 0;
    for (const PortId port : topology_.device(device).ports) {
      if (topology_.is_nic(far_end(port)) != to_nics) continue;
      const bool is_lost = std::ranges::binary_search(cables, cable_at(port));
      if (is_lost) neighbours.insert(topology_.owner(far_end(port)));
      all += planes_.can_loop(port) ? 1 : 0;
      known += is_lost || (is_probed(port) && !denied_.contains(cable_at(port))) ? 1 : 0;
      lost += is_lost ? 1 : 0;
    }
    // After a pause or a change of topology, the first cables to be heard of are the dead ones.
    if (neighbours.size() > 1 && lost >= kShareOfASwitch * known && 2 * lost > all) return true;
  }
  return false;
}

const std::vector<LoopTable::Fault>& LoopTable::faults() const {
  if (std::exchange(is_grouped_, true)) return faults_;
  faults_.clear();
  denied_switches_.clear();
  std::set<PortId> left;
  for (const auto& [cable, denial] : denied_) left.insert(left.end(), cable);
  for (const bool leaves : {false, true}) {
    std::map<DeviceId, std::vector<PortId>> by_switch;
    for (const PortId cable : left) {
      for (const PortId end : {cable, far_end(cable)}) {
        if (!topology_.is_nic(end) && planes_.is_leaf(topology_.owner(end)) == leaves)
          by_switch[topology_.owner(end)].push_back(cable);
      }
    }
    for (auto& [device, cables] : by_switch) {
      if (!is_most_of(device, cables)) continue;
      for (const PortId cable : cables) left.erase(cable);
      denied_switches_.push_back(device);
      faults_.push_back({device, std::move(cables)});
    }
  }
  std::ranges::sort(denied_switches_);
  for (const PortId cable : left) faults_.push_back({std::nullopt, {cable}});
  return faults_;
}

// Chance gives fewer than 8 losses once in 100 where 16 are due.
double LoopTable::faintest_loss() const {
  return pace_ == 0
             ? 1
             : std::clamp(2 * kFewestLoopLosses / (pace_ * to_seconds(2min)), kLeastLoopLoss, 1.0);
}

uint64_t LoopTable::delivered_since(Time since) const {
  uint64_t sum = 0;
  for (const auto& [second, count] : delivered_) sum += second >= since ? count : 0;
  return sum;
}

}  // namespace fabricscope::analyzer
