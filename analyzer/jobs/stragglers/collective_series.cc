#include "analyzer/jobs/stragglers/collective_series.h"

#include <cmath>

#include "analyzer/jobs/stragglers/quantile.h"

namespace fabricscope::jobs {
namespace {

int64_t round_number(Time time, const TimingOptions& options) {
  return time.time_since_epoch() / options.round;
}

std::vector<double> recent_rounds(const std::vector<double>& values, const TimingOptions& options) {
  return {values.end() - static_cast<long>(std::min(values.size(), options.lasting_rounds)),
          values.end()};
}

// The larger of how lateness varies from round to round and from member to member.
double lateness_noise(const std::vector<std::vector<double>>& lateness) {
  // Among fewer, the spread between members is that of the late one.
  constexpr size_t kCrowd = 5;
  std::vector<double> changes;
  std::vector<double> usual;
  for (const std::vector<double>& rounds : lateness) {
    for (size_t i = 1; i < rounds.size(); ++i)
      changes.push_back(std::abs(rounds[i] - rounds[i - 1]));
    if (!rounds.empty()) usual.push_back(mean_of(rounds));
  }
  // The mean difference of two normal values is 1.128 standard deviations.
  return std::max(mean_of(changes) / 1.128, usual.size() < kCrowd ? 0 : spread_of(usual));
}

bool lateness_lasts(const std::vector<double>& shares, double noise, const TimingOptions& options) {
  if (shares.size() < options.least_rounds) return false;
  const auto rounds = static_cast<double>(shares.size());
  // Fewer rounds must each say more.
  const double deviations = options.significance * std::max(1.0, 6 / rounds);
  const auto late = [bar = std::max(options.least_lateness, deviations * noise)](double share) {
    return share > bar;
  };
  const size_t run = std::find_if_not(shares.rbegin(), shares.rend(), late) - shares.rbegin();
  return run >= options.lasting_rounds ||
         static_cast<double>(std::count_if(shares.begin(), shares.end(), late)) >=
             std::max(options.lasting_share * rounds, static_cast<double>(options.least_rounds));
}

}  // namespace

void CollectiveSeries::add(const CompletedOperation& operation, Time now,
                           const TimingOptions& options) {
  const auto [slot, fresh] =
      slots_.try_emplace(operation.process, static_cast<uint32_t>(members_.size()));
  if (fresh) members_.emplace_back(operation.process, operation.host);
  last_heard_ = std::max(last_heard_, now);
  first_.bytes = std::max(first_.bytes, operation.bytes);
  const uint64_t sequence = first_.synchronizing ? operation.sequence : next_sequence_;
  if (sequence < next_sequence_) return;
  Open& open = open_.try_emplace(sequence, Open{now, operation.bytes}).first->second;
  if (open.seconds.size() <= slot->second) open.seconds.resize(members_.size());
  if (open.seconds[slot->second] == 0) ++open.reports;
  open.seconds[slot->second] = static_cast<float>(to_seconds(operation.duration));
  settle(now, options);
}

void CollectiveSeries::settle(Time now, const TimingOptions& options) {
  while (!open_.empty()) {
    const auto& [sequence, open] = *open_.begin();
    if (first_.synchronizing && open.reports < first_.group_size &&
        now - open.at <= options.patience && open_.size() <= options.most_open_operations)
      return;
    close(sequence, open, options);
    next_sequence_ = sequence + 1;
    open_.erase(open_.begin());
  }
}

void CollectiveSeries::close(uint64_t sequence, const Open& open, const TimingOptions& options) {
  // A lost record says nothing of its rank, and a report alone compares with nothing.
  if (open.reports < 2 && members_.size() > 1) return;
  if (rounds_.empty() ||
      round_number(open.at, options) > round_number(rounds_.back().at, options)) {
    if (rounds_.size() == options.kept_rounds) rounds_.erase(rounds_.begin());
    rounds_.push_back({open.at, sequence});
  }
  std::vector<double> reported;
  reported.reserve(open.reports);
  for (const float seconds : open.seconds) {
    if (seconds > 0) reported.push_back(seconds);
  }
  const double least_s = *std::min_element(reported.begin(), reported.end());
  const auto middle = reported.begin() + open.reports / 2;
  std::nth_element(reported.begin(), middle, reported.end());
  Round& round = rounds_.back();
  round.typical_s.add(*middle);
  round.wait_s.add(*middle - least_s);
  round.shorter_s.resize(members_.size());
  for (size_t slot = 0; slot < open.seconds.size(); ++slot) {
    if (open.seconds[slot] > 0) round.shorter_s[slot].add(*middle - open.seconds[slot]);
  }
  if (open.bytes > 0 && open.reports > 1 && open.reports >= first_.group_size / 2)
    note_transfer(open, least_s, options);
}

void CollectiveSeries::note_transfer(const Open& open, double seconds,
                                     const TimingOptions& options) {
  constexpr size_t kMostSizes = 16;
  const int64_t round = round_number(open.at, options);
  ++transfers_;
  if (sizes_.size() == kMostSizes && !sizes_.contains(open.bytes)) {
    std::erase_if(sizes_, [&](const auto& it) { return is_stale(it.second, options); });
    if (sizes_.size() == kMostSizes) return;
  }
  Size& size = sizes_[open.bytes];
  ++size.operations;
  if (!size.least_s.empty() && round <= round_number(size.last_round_at, options)) {
    size.least_s.back() = std::min(size.least_s.back(), seconds);
    return;
  }
  if (size.least_s.size() >= 3) {
    const double past_s = median_of(size.least_s);
    size.best_past_s = size.best_past_s > 0 ? std::min(size.best_past_s, past_s) : past_s;
  }
  if (size.least_s.size() == options.lasting_rounds) size.least_s.erase(size.least_s.begin());
  size.least_s.push_back(seconds);
  size.last_round_at = open.at;
}

bool CollectiveSeries::is_stale(const Size& size, const TimingOptions& options) const {
  return round_number(size.last_round_at, options) < round_number(rounds_.front().at, options);
}

SeriesSummary CollectiveSeries::summarize(Time now, const TimingOptions& options) const {
  SeriesSummary summary{first_};
  if (rounds_.size() < std::max<size_t>(options.least_rounds, 2)) return summary;
  const Duration span = rounds_.back().at - rounds_.front().at;
  if (now - last_heard_ > span) return summary;
  // By sequence number, so that lost records do not lower it.
  const double per_second =
      static_cast<double>(rounds_.back().sequence - rounds_.front().sequence) / to_seconds(span);
  summarize_members(per_second, options, summary);
  std::vector<double> waits;
  waits.reserve(rounds_.size());
  for (const Round& round : rounds_) waits.push_back(round.wait_s.value() * per_second);
  summary.usual_wait_share = median_of(waits);
  summary.mean_wait_share = mean_of(waits);
  summary.all_heard = has_heard_all(options);
  if (!summary.all_heard) return summary;
  for (const auto& [bytes, size] : sizes_) {
    if (size.least_s.size() < options.least_rounds || is_stale(size, options)) continue;
    summary.transfers.push_back(
        {bytes, quantile_of(size.least_s, 0), size.best_past_s,
         per_second * static_cast<double>(size.operations) / static_cast<double>(transfers_)});
  }
  return summary;
}

// Where records are lost, it takes more rounds to tell a member that has fallen silent from chance.
bool CollectiveSeries::has_heard_all(const TimingOptions& options) const {
  constexpr double kByChance = 1e-5;
  const auto members = static_cast<double>(members_.size());
  const Round& sample = rounds_[rounds_.size() - 2];
  const auto reported = std::count_if(sample.shorter_s.begin(), sample.shorter_s.end(),
                                      [](const Mean& it) { return it.count > 0; });
  // One that is missing may be the silent one.
  const double lost = std::max(0.0, members - 1 - static_cast<double>(reported)) / members;
  size_t rounds = options.least_rounds;
  while (rounds < rounds_.size() && members * std::pow(lost, rounds) > kByChance) ++rounds;
  const auto recent = rounds_.end() - static_cast<long>(std::min(rounds_.size(), rounds));
  size_t heard = 0;
  for (size_t slot = 0; slot < members_.size(); ++slot) {
    const auto has_it = [&](const Round& it) {
      return slot < it.shorter_s.size() && it.shorter_s[slot].count > 0;
    };
    heard += std::any_of(recent, rounds_.end(), has_it) ? 1 : 0;
  }
  return heard >= first_.group_size;
}

double CollectiveSeries::mean_saving_s(size_t slot, const TimingOptions& options) const {
  double sum_s = 0;
  double operations = 0;
  size_t rounds = 0;
  for (auto it = rounds_.rbegin(); it != rounds_.rend() && rounds < options.lasting_rounds; ++it) {
    if (slot >= it->shorter_s.size() || it->shorter_s[slot].count == 0) continue;
    sum_s += it->shorter_s[slot].sum;
    operations += it->typical_s.count;
    ++rounds;
  }
  return sum_s / std::max(operations, 1.0);
}

void CollectiveSeries::summarize_members(double per_second, const TimingOptions& options,
                                         SeriesSummary& summary) const {
  std::vector<std::vector<double>> lateness(members_.size());
  std::vector<std::vector<double>> savings(members_.size());
  std::vector<double> typical;
  typical.reserve(rounds_.size());
  std::vector<double> sorted;
  for (const Round& round : rounds_) {
    typical.push_back(round.typical_s.value() * per_second);
    sorted.clear();
    for (const Mean& shorter : round.shorter_s) {
      if (shorter.count > 0) sorted.push_back(shorter.value());
    }
    std::sort(sorted.begin(), sorted.end());
    for (size_t slot = 0; slot < round.shorter_s.size(); ++slot) {
      if (round.shorter_s[slot].count == 0) continue;
      const double shorter_s = round.shorter_s[slot].value();
      lateness[slot].push_back((shorter_s - median_without(sorted, shorter_s)) * per_second);
      // It may be late for one operation of a step, so one whose record is lost saves it nothing.
      const double sure_s = static_cast<double>(round.shorter_s[slot].sum) / round.typical_s.count;
      savings[slot].push_back(std::min(shorter_s, sure_s) * per_second);
    }
  }
  const double noise = lateness_noise(lateness);
  const double busy = median_of(recent_rounds(typical, options));
  const double latest_busy = std::min(typical.back(), typical[typical.size() - 2]);
  for (size_t slot = 0; slot < members_.size(); ++slot) {
    if (savings[slot].empty()) continue;
    // Rounds cut steps at random, which skews the median; the mean is skewed by a pause.
    const double saving = std::min(median_of(recent_rounds(savings[slot], options)),
                                   mean_saving_s(slot, options) * per_second);
    summary.members.push_back({members_[slot].first, members_[slot].second, busy - saving,
                               latest_busy - saving,
                               median_of(recent_rounds(lateness[slot], options)),
                               lateness_lasts(lateness[slot], noise, options)});
  }
}

}  // namespace fabricscope::jobs
