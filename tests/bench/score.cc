#include "tests/bench/score.h"

#include <algorithm>
#include <cmath>

namespace fabricscope::bench {
namespace {

bool is_among(const std::string& kind, const std::vector<std::string>& kinds) {
  return std::find(kinds.begin(), kinds.end(), kind) != kinds.end();
}

bool lists(const api::Incident& incident, const std::string& name) {
  return std::any_of(incident.suspects().begin(), incident.suspects().end(),
                     [&](const api::Suspect& it) { return it.name() == name; });
}

bool points_at(const api::Incident& incident, const std::string& name, bool blind) {
  return lists(incident, name) && (blind || incident.suspects(0).name() == name);
}

std::optional<size_t> find_sighting(const Truth& truth, const std::vector<Sighting>& sightings,
                                    const std::vector<bool>& taken, bool blind) {
  const sim::Verdict& verdict = truth.verdict;
  for (size_t at = 0; at < sightings.size(); ++at) {
    const Sighting& it = sightings[at];
    const std::string& kind = it.first.kind();
    if (!taken[at] && it.opened_at >= truth.began_at && is_verdict(it.last, verdict, blind) &&
        points_at(it.first, verdict.suspect, blind) &&
        (is_among(kind, verdict.kinds) || is_among(kind, verdict.opening_kinds))) {
      return at;
    }
  }
  return std::nullopt;
}

// A NIC that loses packets is expected second to its cable, but it is still the NIC that is broken.
void calibrate(const api::Incident& incident, const std::vector<Truth>& truths,
               Calibration& calibration) {
  for (const api::Suspect& suspect : incident.suspects()) {
    const auto is_broken = [&](const Truth& it) {
      return it.verdict.also_listed.value_or(it.verdict.suspect) == suspect.name();
    };
    calibration.add(suspect.confidence(), std::any_of(truths.begin(), truths.end(), is_broken));
  }
}

}  // namespace

Hits& Hits::operator+=(const Hits& other) {
  faults += other.faults;
  claims += other.claims;
  right += other.right;
  return *this;
}

Calibration::Bin& Calibration::Bin::operator+=(const Bin& other) {
  suspects += other.suspects;
  right += other.right;
  confidence += other.confidence;
  return *this;
}

void Calibration::add(double confidence, bool right) {
  const auto* above = std::upper_bound(kFloors.begin() + 1, kFloors.end(), confidence);
  bins[above - kFloors.begin() - 1] += {1, right ? 1U : 0U, confidence};
}

Calibration& Calibration::operator+=(const Calibration& other) {
  for (size_t bin = 0; bin < bins.size(); ++bin) bins[bin] += other.bins[bin];
  return *this;
}

std::optional<Duration> Score::time_to_name(double quantile) const {
  if (times_to_name.empty()) return std::nullopt;
  std::vector<Duration> times = times_to_name;
  std::sort(times.begin(), times.end());
  const Duration time =
      times[static_cast<size_t>(std::ceil(quantile * static_cast<double>(times.size()))) - 1];
  return time == Duration::max() ? std::nullopt : std::optional(time);
}

double Score::share_named_within(Duration limit) const {
  const auto named = std::count_if(times_to_name.begin(), times_to_name.end(),
                                   [&](Duration time) { return time <= limit; });
  return named == 0 ? 0 : static_cast<double>(named) / static_cast<double>(times_to_name.size());
}

Score& Score::operator+=(const Score& other) {
  exact += other.exact;
  listed += other.listed;
  listed_suspects += other.listed_suspects;
  unresolved += other.unresolved;
  times_to_name.insert(times_to_name.end(), other.times_to_name.begin(), other.times_to_name.end());
  at_opening += other.at_opening;
  at_end += other.at_end;
  return *this;
}

bool is_verdict(const api::Incident& incident, const sim::Verdict& verdict, bool blind) {
  return is_among(incident.kind(), verdict.kinds) && points_at(incident, verdict.suspect, blind) &&
         (!verdict.also_listed || lists(incident, *verdict.also_listed));
}

Judgement judge(const std::vector<Truth>& truths, const std::vector<Sighting>& sightings,
                bool blind) {
  Judgement judgement;
  Score& score = judgement.score;
  std::vector<bool> exact(sightings.size());
  std::vector<bool> listed(sightings.size());
  for (size_t at = 0; at < truths.size(); ++at) {
    const auto first = find_sighting(truths[at], sightings, exact, false);
    const auto anywhere =
        first && !listed[*first] ? first : find_sighting(truths[at], sightings, listed, true);
    if (first) {
      exact[*first] = true;
      ++score.exact.right;
    }
    if (anywhere) {
      listed[*anywhere] = true;
      ++score.listed.right;
      score.listed_suspects += sightings[*anywhere].last.suspects_size();
    }
    const auto named = blind ? anywhere : first;
    score.times_to_name.push_back(named ? sightings[*named].opened_at - truths[at].began_at
                                        : Duration::max());
    if (!named) judgement.missed.push_back(at);
  }
  for (size_t at = 0; at < sightings.size(); ++at) {
    const Sighting& it = sightings[at];
    if (it.about_noise && !listed[at]) continue;
    ++score.exact.claims;
    if (it.last.state() != "resolved") ++score.unresolved;
    if (!(blind ? listed : exact)[at]) judgement.unfounded.push_back(at);
    calibrate(it.first, truths, score.at_opening);
    calibrate(it.last, truths, score.at_end);
  }
  score.listed.claims = score.exact.claims;
  score.listed.faults = score.exact.faults = static_cast<uint32_t>(truths.size());
  return judgement;
}

}  // namespace fabricscope::bench
