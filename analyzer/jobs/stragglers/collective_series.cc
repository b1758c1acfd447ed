#include "analyzer/jobs/stragglers/collective_series.h"

#include <cmath>

#include "analyzer/jobs/stragglers/quantile.h"

namespace fabricscope::jobs {
namespace {

int64_t round_number(Time time, const TimingOptions& options) {
  return time.time_since_epoch() / options.round;
}

// Leaves them out of order.
double median_of_recent(std::vector<double>& rounds, const TimingOptions& options) {
  const auto count = static_cast<long>(std::min(rounds.size(), options.lasting_rounds));
  const auto middle = rounds.end() - count + (count - 1) / 2;
  std::nth_element(rounds.end() - count, middle, rounds.end());
  return *middle;
}

// The larger of how lateness varies from round to round and from member to member.
class LatenessNoise {
 public:
  void add_member(const std::vector<double>& rounds) {
    for (size_t i = 1; i < rounds.size(); ++i) changed_ += std::abs(rounds[i] - rounds[i - 1]);
    changes_ += static_cast<double>(rounds.size() - 1);
    usual_.push_back(mean_of(rounds));
  }
  double value() const {
    // Among fewer, the spread between members is that of the late one.
    constexpr size_t kCrowd = 5;
    // The mean difference of two normal values is 1.128 standard deviations.
    return std::max(changed_ / std::max(changes_, 1.0) / 1.128,
                    usual_.size() < kCrowd ? 0 : spread_of(usual_));
  }

 private:
  double changed_ = 0;
  double changes_ = 0;
  std::vector<double> usual_;
};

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
  open.thinned = open.thinned || !operation.unthinned;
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
  if (open.reports < 2 && members_.size() > 1) {
    if (!rounds_.empty()) rounds_.back().reports.add(open.reports);
    return;
  }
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
  round.reports.add(open.reports);
  round.thinned = round.thinned || open.thinned;
  round.typical_s.add(*middle);
  round.wait_s.add(*middle - least_s);
  round.shorter_s.resize(members_.size());
  round.known_middle_s.clear();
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
  // A member may go on reporting what there is nothing to compare with.
  if (now - last_heard_ > span || now - rounds_.back().at > span + options.round + options.patience)
    return summary;
  // By sequence number, so that lost records do not lower it.
  double per_second =
      static_cast<double>(rounds_.back().sequence - rounds_.front().sequence) / to_seconds(span);
  const Round& recent = rounds_[rounds_.size() - std::min(rounds_.size(), options.lasting_rounds)];
  if (recent.sequence < rounds_.back().sequence) {
    summary.latest_pace = static_cast<double>(rounds_.back().sequence - recent.sequence) /
                          to_seconds(rounds_.back().at - recent.at) / per_second;
  }
  per_second *= timed_share();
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

// Of the sequence numbers. Where members lose few records, all do not lose the same ones.
double CollectiveSeries::timed_share() const {
  constexpr double kFewLost = 0.15;
  double operations = 0;
  double reports = 0;
  for (auto it = rounds_.begin(); it + 1 != rounds_.end(); ++it) {
    if (it->thinned) return 1;
    operations += it->reports.count;
    reports += it->reports.sum;
  }
  const auto members = static_cast<double>(members_.size());
  if (reports < (1 - kFewLost) * operations * members) return 1;
  return operations / static_cast<double>(rounds_.back().sequence - rounds_.front().sequence);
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

const std::vector<double>& CollectiveSeries::Round::middle_s() const {
  if (!known_middle_s.empty()) return known_middle_s;
  std::vector<double> values;
  values.reserve(shorter_s.size());
  for (const Mean& it : shorter_s) {
    if (it.count > 0) values.push_back(it.value());
  }
  if (values.size() < 2) return known_middle_s = values;
  const auto upper = values.begin() + static_cast<long>(values.size() / 2);
  std::nth_element(values.begin(), upper, values.end());
  return known_middle_s = {*std::max_element(values.begin(), upper), *upper};
}

void CollectiveSeries::summarize_members(double per_second, const TimingOptions& options,
                                         SeriesSummary& summary) const {
  std::vector<double> typical;
  typical.reserve(rounds_.size());
  for (const Round& round : rounds_) typical.push_back(round.typical_s.value() * per_second);
  const double latest_busy = std::min(typical.back(), typical[typical.size() - 2]);
  const double busy = median_of_recent(typical, options);
  LatenessNoise noise;
  std::vector<std::pair<size_t, std::vector<double>>> often_late;  // by place in the summary
  std::vector<double> lateness;
  std::vector<double> savings;
  summary.members.reserve(members_.size());
  for (size_t slot = 0; slot < members_.size(); ++slot) {
    lateness.clear();
    savings.clear();
    for (const Round& round : rounds_) {
      if (slot >= round.shorter_s.size() || round.shorter_s[slot].count == 0) continue;
      const double shorter_s = round.shorter_s[slot].value();
      lateness.push_back((shorter_s - median_without(round.middle_s(), shorter_s)) * per_second);
      // It may be late for one operation of a step, so one whose record is lost saves it nothing.
      const double sure_s = static_cast<double>(round.shorter_s[slot].sum) / round.typical_s.count;
      savings.push_back(std::min(shorter_s, sure_s) * per_second);
    }
    if (savings.empty()) continue;
    noise.add_member(lateness);
    const size_t late = std::count_if(lateness.begin(), lateness.end(),
                                      [&](double it) { return it > options.least_lateness; });
    if (late >= std::min(options.least_rounds, options.lasting_rounds))
      often_late.emplace_back(summary.members.size(), lateness);
    // Rounds cut steps at random, which skews the median; the mean is skewed by a pause.
    const double saving =
        std::min(median_of_recent(savings, options), mean_saving_s(slot, options) * per_second);
    summary.members.push_back({members_[slot].first, members_[slot].second, busy - saving,
                               latest_busy - saving, median_of_recent(lateness, options)});
  }
  const double bar = often_late.empty() ? 0 : noise.value();
  for (const auto& [at, shares] : often_late)
    summary.members[at].lasting = lateness_lasts(shares, bar, options);
}

}  // namespace fabricscope::jobs
