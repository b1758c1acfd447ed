#include "analyzer/acceptance/criteria.h"

#include <algorithm>
#include <cmath>

#include "analyzer/acceptance/question.h"
#include "analyzer/acceptance/stamps.h"
#include "analyzer/probing/loss_limits.h"
#include "common/base/text.h"

namespace fabricscope::acceptance {
namespace {

using Outcome = api::CriterionResult;

// InfiniBand's rates are stated with and without their encoding.
constexpr double kAsFast = 0.9;
// Agents report every 10 s.
constexpr double kLongestUnheardSeconds = 15;
// Probes are a sample, and the analyzer looks for loss in those that a run has missed.
constexpr double kMostUnsampled = 0.05;

template <class... Args>
Outcome outcome(const char* verdict, fmt::format_string<Args...> reason, Args&&... args) {
  Outcome result;
  result.set_verdict(verdict);
  result.set_reason(fmt::format(reason, std::forward<Args>(args)...));
  return result;
}

Outcome because_of(const api::Blame& blame, Outcome result) {
  if (!blame.incident().empty()) result.add_incidents(blame.incident());
  return result;
}

std::string amount_of(double count, std::string_view noun) {
  return count_of(static_cast<uint64_t>(std::llround(count)), noun);
}

std::string when(const Sum& sum) {
  return sum.first_at == sum.last_at
             ? "at " + format_time(sum.first_at)
             : fmt::format("from {} to {}", format_time(sum.first_at), format_time(sum.last_at));
}

std::array<const api::EndReading*, 2> ends_of(const api::CableReading& cable) {
  return {&cable.near(), &cable.far()};
}

// The slower of what its ends say.
std::optional<double> gbps_of(const api::CableReading& cable) {
  std::optional<double> gbps;
  for (const api::EndReading* end : ends_of(cable)) {
    if (end->has_gbps()) gbps = std::min(gbps.value_or(end->gbps()), end->gbps());
  }
  return gbps;
}

bool is_down(const api::CableReading& cable) {
  const auto says_so = [](const api::EndReading& end) { return end.has_up() && !end.up(); };
  return cable.no_carrier() || says_so(cable.near()) || says_so(cable.far());
}

Outcome cabling_now(const api::CableReading& cable) {
  const char* verdict = cable.cabling() == "as_planned"  ? kPassed
                        : cable.cabling() == "miscabled" ? kFailed
                                                         : kUntested;
  return outcome(verdict, "{}", cable.cabling_reason());
}

Outcome compare_speed(const Rules& rules, const api::CableReading& cable, double gbps) {
  const auto against = [&](double expected, const char* source, const char* if_slower) {
    const bool slower = gbps < kAsFast * expected;
    Outcome result =
        slower ? outcome(if_slower, "runs at {:g} Gb/s, and {} {:g}", gbps, source, expected)
               : outcome(kPassed, "runs at {:g} Gb/s; {} {:g}", gbps, source, expected);
    (*result.mutable_figures())["expected_gbps"] = expected;
    return result;
  };
  if (cable.has_planned_gbps()) return against(cable.planned_gbps(), "the topology says", kFailed);
  if (rules.speed_gbps) return against(*rules.speed_gbps, "--speed says", kFailed);
  const double best = std::max(cable.near().best_gbps(), cable.far().best_gbps());
  if (gbps < kAsFast * best) return against(best, "it has run at", kFailed);
  if (cable.has_usual_gbps())
    return against(cable.usual_gbps(), "the links beside it run at", kFailed);
  if (cable.has_fastest_like_gbps())
    return against(cable.fastest_like_gbps(), "a link beside it runs at", kUntested);
  return outcome(kUntested, "runs at {:g} Gb/s, with nothing to compare that with; give --speed",
                 gbps);
}

Outcome speed_now(const Rules& rules, const api::CableReading& cable) {
  for (const api::EndReading* end : ends_of(cable)) {
    if (end->has_enabled() && !end->enabled())
      return outcome(kUntested, "{} is disabled", end->port());
  }
  if (cable.no_carrier()) return outcome(kFailed, "{} has no carrier", cable.near().port());
  for (const api::EndReading* end : ends_of(cable)) {
    if (end->has_up() && !end->up()) return outcome(kFailed, "{} is down", end->port());
    if (!end->members_down().empty())
      return outcome(kFailed, "{} is a bond, and has lost {}", end->port(), end->members_down());
  }
  const auto gbps = gbps_of(cable);
  if (!gbps && cable.near().unread().empty())
    return outcome(kUntested, "neither end gives its speed");
  if (!gbps)
    return outcome(kUntested, "{} is not read: {}", cable.near().port(), cable.near().unread());
  Outcome result = compare_speed(rules, cable, *gbps);
  (*result.mutable_figures())["gbps"] = *gbps;
  return result;
}

// A failure, or nothing.
std::optional<Outcome> signal_now(const Rules& rules, const api::CableReading& cable) {
  for (const api::EndReading* end : ends_of(cable)) {
    if (end->has_up() && !end->up()) continue;
    if (end->has_light_dbm() && end->has_light_warning_dbm() &&
        end->light_dbm() < end->light_warning_dbm()) {
      return outcome(kFailed, "{} receives {:.1f} dBm, and its transceiver warns below {:.1f}",
                     end->port(), end->light_dbm(), end->light_warning_dbm());
    }
    if (end->pre_fec_ber() > rules.most_pre_fec_ber) {
      return outcome(kFailed, "{} has a bit error ratio of {:.1e} before FEC", end->port(),
                     end->pre_fec_ber());
    }
  }
  return std::nullopt;
}

bool is_outage(const api::Blame& blame) {
  return blame.kind() == "link_down" || blame.kind() == "link_flap";
}

// A full queue drops packets too, through no fault of the cable's.
bool is_loss(const api::Blame& blame) {
  return blame.kind() == "packet_loss" || blame.kind() == "black_hole" ||
         blame.kind() == "corruption" ||
         (blame.kind() == "misconfiguration" && blame.has_loss_ratio());
}

class Examination {
 public:
  Examination(const Rules& rules, Interval run, Duration due, const CableRecord& cable)
      : rules_(rules), run_(run), due_(due), cable_(cable), state_(cable.state) {}

  Outcome speed() const {
    Outcome result = speed_now(rules_, state_);
    const size_t end = counts(0).read >= counts(1).read ? 0 : 1;
    if (result.verdict() != kPassed || !rules_.waits_for_readings()) return result;
    return gap(end, counts(end).read, "speed").value_or(result);
  }

  Outcome errors() const {
    Outcome result = signal_now(rules_, state_).value_or(counted_errors());
    auto& figures = *result.mutable_figures();
    for (const size_t end : kEnds) {
      const Counts& it = counts(end);
      if (it.errors.over > Duration() || it.errors.total > 0) {
        figures["errors"] += it.errors.total;
        figures["errors_in_doubt"] += it.errors_in_doubt;
      }
      if (reading(end).has_pre_fec_ber()) {
        double& worst = figures["pre_fec_ber"];
        worst = std::max(worst, round_to_digits(reading(end).pre_fec_ber(), 2));
      }
    }
    figures["seconds_counted"] = seconds(std::min(counts(0).errors.over, counts(1).errors.over));
    return result;
  }

  // Both ends see the link go down, so either will do.
  Outcome flaps() const {
    const size_t watcher = counts(0).link_downs.over >= counts(1).link_downs.over ? 0 : 1;
    const size_t worst = counts(0).link_downs.total >= counts(1).link_downs.total ? 0 : 1;
    const Sum& downs = counts(worst).link_downs;
    const double count = std::max<double>(downs.total, cable_.carrier_losses);
    const auto unwatched = gap(watcher, counts(watcher).link_downs.over, "link-downs");
    Outcome result = unwatched.value_or(outcome(kPassed, "{}", amount_of(count, "link-down")));
    if (count > rules_.most_flaps) {
      result =
          outcome(kFailed, "{} counted {} {}", reading(count > downs.total ? 0 : worst).port(),
                  amount_of(count, "link-down"),
                  count > downs.total ? "by " + format_time(cable_.carrier_lost_at) : when(downs));
    } else if (cable_.down_at && rules_.most_flaps < 1) {
      result = outcome(kFailed, "it was down at {}", format_time(*cable_.down_at));
    } else if (const api::Blame* blame = unwatched ? conviction(is_outage) : nullptr) {
      result = convicted(*blame);
    }
    const Duration over = counts(watcher).link_downs.over;
    if (over > Duration() || count > 0) (*result.mutable_figures())["link_downs"] = count;
    (*result.mutable_figures())["seconds_counted"] = seconds(over);
    return result;
  }

  // Too little load is no fault of the cable's, so this never fails.
  Outcome load() const {
    std::array<double, 2> gbps{};  // by the end that sent it
    for (const size_t end : kEnds) {
      const bool by_sender = counts(end).tx_bytes.over >= counts(1 - end).rx_bytes.over;
      const Sum& bytes = by_sender ? counts(end).tx_bytes : counts(1 - end).rx_bytes;
      if (auto missing = gap(by_sender ? end : 1 - end, bytes.over, "bytes")) return *missing;
      gbps.at(end) = bytes.total * 8e-9 / to_seconds(std::max(bytes.over, due_));
    }
    const auto speed = gbps_of(state_);
    if (!speed) return outcome(kUntested, "its speed is not known");
    const double least = std::min(gbps[0], gbps[1]) / *speed;
    const bool enough = least >= rules_.least_load && least > 0;
    Outcome result =
        outcome(enough ? kPassed : kUntested, "carried {}{} of {:g} Gb/s from {}, and {} back",
                enough ? "" : "too little: ", format_percent(gbps[0] / *speed), *speed,
                state_.near().port(), format_percent(gbps[1] / *speed));
    auto& figures = *result.mutable_figures();
    figures["load_up"] = round_to_digits(gbps[0] / *speed, 3);
    figures["load_down"] = round_to_digits(gbps[1] / *speed, 3);
    return result;
  }

  Outcome loss() const {
    const api::Blame* blame = conviction(is_loss);
    Outcome result = blame != nullptr ? convicted(*blame) : doubt_of_loss().value_or(probed_loss());
    auto& figures = *result.mutable_figures();
    if (blame != nullptr && blame->has_loss_ratio()) figures["loss_ratio"] = blame->loss_ratio();
    for (const CableRecord::End& end : cable_.ends) {
      figures["probes_sent"] += end.probes.whole_sent();
      figures["probes_lost"] += end.probes.whole_lost();
      figures["probes_set_aside"] += std::round(end.probes_set_aside);
    }
    return result;
  }

 private:
  static constexpr std::array<size_t, 2> kEnds = {0, 1};

  static double seconds(Duration duration) { return std::round(to_seconds(duration)); }
  const Counts& counts(size_t end) const { return cable_.ends.at(end).counts; }
  const api::EndReading& reading(size_t end) const { return *ends_of(state_).at(end); }

  // Untested, if the port has not counted this for all of the run.
  std::optional<Outcome> gap(size_t end, Duration counted, const char* what) const {
    if (counted > Duration() && due_ - counted <= rules_.longest_gap) return std::nullopt;
    const api::EndReading& port = reading(end);
    if (counted == Duration() && !port.unread().empty())
      return outcome(kUntested, "{} is not read: {}", port.port(), port.unread());
    if (!rules_.waits_for_readings())
      return outcome(kUntested, "the run is too short for a reading of its {}", what);
    if (counts(end).read == Duration())
      return outcome(kUntested, "no reading of {} in the run has come", port.port());
    if (counted == Duration() && counts(end).resets == 0)
      return outcome(kUntested, "{} does not count {}", port.port(), what);
    const std::string cause = counts(end).resets > 0  ? "; its counters were reset"
                              : port.unread().empty() ? ""
                                                      : "; " + port.unread();
    return outcome(kUntested, "{} of the run are missing from the {} of {}{}",
                   format_duration(std::chrono::ceil<std::chrono::seconds>(due_ - counted)), what,
                   port.port(), cause);
  }

  // Each end counts only what it receives.
  Outcome counted_errors() const {
    const size_t worst = counts(0).errors.total >= counts(1).errors.total ? 0 : 1;
    const double total = counts(0).errors.total + counts(1).errors.total;
    if (total > rules_.most_errors) {
      const Sum& errors = counts(worst).errors;
      return outcome(kFailed, "{} received {} {}{}", reading(worst).port(),
                     amount_of(errors.total, "error"), when(errors),
                     total > errors.total
                         ? ", and the other end " + amount_of(total - errors.total, "error")
                         : "");
    }
    const double in_doubt = counts(0).errors_in_doubt + counts(1).errors_in_doubt;
    if (total + in_doubt > rules_.most_errors) {
      return outcome(kUntested,
                     "{} received {} that may not be this cable's: passed on by a switch, or "
                     "beside a link-down, a reset or an overrun",
                     reading(counts(0).errors_in_doubt >= counts(1).errors_in_doubt ? 0 : 1).port(),
                     amount_of(in_doubt, "error"));
    }
    for (const size_t end : kEnds) {
      if (reading(end).errors_saturated()) {
        return outcome(kUntested, "an error counter of {} is stuck at its ceiling; clear it",
                       reading(end).port());
      }
      if (auto missing = gap(end, counts(end).errors.over, "errors")) return *missing;
    }
    return outcome(kPassed, "{}", amount_of(total + in_doubt, "error"));
  }

  // Counters date a fault by the reading that showed it, which may be the first of the run.
  bool is_of_the_run(const api::Blame& blame) const {
    const bool by_counters = blame.kind() == "corruption" || blame.kind() == "link_flap";
    const Duration lag = by_counters && rules_.waits_for_readings() ? kSettledAfter : Duration();
    return from_stamp(blame.last_seen_at()) >= run_.from + lag &&
           from_stamp(blame.opened_at()) <= run_.to;
  }

  const api::Blame* conviction(bool (*is_relevant)(const api::Blame&)) const {
    for (const auto& [id, it] : cable_.blames) {
      if (is_relevant(it) && is_of_the_run(it) && it.confidence() >= rules_.least_confidence)
        return &it;
    }
    return nullptr;
  }

  static Outcome convicted(const api::Blame& blame) {
    return because_of(blame, outcome(kFailed, "{} ({})", blame.summary(), blame.incident()));
  }

  std::optional<Outcome> doubt_from(const api::Blame& blame) const {
    if ((!is_loss(blame) && !is_outage(blame)) || from_stamp(blame.opened_at()) > run_.to)
      return std::nullopt;
    const auto doubt = [&](const std::string& why) {
      return because_of(blame,
                        outcome(kUntested, "{}: {}{}", why, blame.summary(),
                                blame.incident().empty() ? "" : " (" + blame.incident() + ")"));
    };
    if (blame.incident().empty()) return doubt("a fault is still being confirmed");
    if (!is_of_the_run(blame)) {
      if (!blame.open()) return std::nullopt;
      return doubt("a fault was not seen in the run, and is not yet known to be over");
    }
    if (blame.confidence() == 0) return doubt("a device at its end is suspected");
    if (blame.confidence() >= rules_.least_confidence)
      return blame.open() ? std::optional(doubt("the link has been down")) : std::nullopt;
    return doubt(
        fmt::format("it is one of several suspects, at {}", format_percent(blame.confidence())));
  }

  std::optional<Outcome> doubt_of_loss() const {
    for (const auto& [id, it] : cable_.blames) {
      if (auto doubt = doubt_from(it)) return doubt;
    }
    // A run that waits has given such a fault the time to open an incident.
    for (const api::Blame& it : state_.blames()) {
      if (!it.incident().empty() || rules_.waits_for_readings()) continue;
      if (auto doubt = doubt_from(it)) return doubt;
    }
    if (!state_.agent_problem().empty()) return outcome(kUntested, "{}", state_.agent_problem());
    if (cable_.unattended > rules_.longest_gap) {
      return outcome(kUntested, "for about {} of the run: {}", format_duration(cable_.unattended),
                     cable_.agent_problem);
    }
    if (!rules_.waits_for_readings() && state_.agent_unheard_seconds() > kLongestUnheardSeconds) {
      return outcome(kUntested, "its host's agent has not been heard for {:.0f} s",
                     state_.agent_unheard_seconds());
    }
    return std::nullopt;
  }

  Outcome probed_loss() const {
    double most = 0;
    analyzer::Tally both;
    for (const size_t at : kEnds) {
      const CableRecord::End& end = cable_.ends.at(at);
      const std::string& port = reading(at).port();
      if (end.probes.sent < 1) {
        return end.probes_set_aside > 0
                   ? outcome(kUntested, "all probes to {} may have crossed a fault elsewhere", port)
                   : outcome(kUntested, "no probe is known to have come over it to {}", port);
      }
      const double unsampled = to_seconds(due_ - end.probed);
      if (rules_.waits_for_readings() &&
          unsampled > std::max(to_seconds(rules_.longest_gap), kMostUnsampled * to_seconds(due_))) {
        return outcome(kUntested, "{} of the run are missing from the probes to {}",
                       format_duration(due_ - end.probed), port);
      }
      const double limit = analyzer::upper_limit(end.probes);
      if (limit > rules_.loss_ruled_out) {
        return outcome(kUntested, "{} of {} to {} lost, here or elsewhere, which rules out only {}",
                       format_count(end.probes.whole_lost()), amount_of(end.probes.sent, "probe"),
                       port, format_percent(limit));
      }
      most = std::max(most, limit);
      both += end.probes;
    }
    Outcome result = outcome(kPassed, "{} of {} lost, which rules out {} each way",
                             format_count(both.whole_lost()), amount_of(both.sent, "probe"),
                             format_percent(most));
    (*result.mutable_figures())["loss_ruled_out"] = most;
    return result;
  }

  const Rules& rules_;
  Interval run_;
  Duration due_;
  const CableRecord& cable_;
  const api::CableReading& state_;
};

Outcome examine(Criterion criterion, const Examination& examination, const CableRecord& cable) {
  switch (criterion) {
    case Criterion::kCabling:
      return cabling_now(cable.state);
    case Criterion::kSpeed:
      return examination.speed();
    case Criterion::kErrors:
      return examination.errors();
    case Criterion::kFlaps:
      return examination.flaps();
    case Criterion::kLoad:
      return examination.load();
    case Criterion::kLoss:
      break;
  }
  return examination.loss();
}

}  // namespace

Outcome judge(Criterion criterion, const Rules& rules, Interval run, Duration due,
              const CableRecord& cable) {
  Outcome result = examine(criterion, Examination(rules, run, due, cable), cable);
  const auto kept = cable.failures.find(name_of(criterion));
  if (result.verdict() != kFailed && kept != cable.failures.end()) result = kept->second;
  // Every cable of a dead switch is down, through no fault of its own.
  if (result.verdict() == kFailed && kept == cable.failures.end() &&
      (criterion == Criterion::kSpeed || criterion == Criterion::kFlaps)) {
    for (const auto& [id, it] : cable.blames) {
      if (!is_outage(it) || it.confidence() > 0 || id.empty() ||
          (!it.open() && from_stamp(it.last_seen_at()) < run.from))
        continue;
      result = because_of(
          it, outcome(kUntested, "a device at its end has been down: {} ({})", it.summary(), id));
    }
  }
  result.set_name(name_of(criterion));
  return result;
}

void keep_failures(const Rules& rules, CableRecord& cable) {
  const auto keep = [&](Criterion criterion, Outcome result) {
    if (result.verdict() != kFailed) return;
    result.set_reason(fmt::format("as of {}, {}", format_time(cable.state_at), result.reason()));
    cable.failures.try_emplace(name_of(criterion), std::move(result));
  };
  keep(Criterion::kCabling, cabling_now(cable.state));
  if (auto signal = signal_now(rules, cable.state)) keep(Criterion::kErrors, *signal);
  // A link that was down for a while has flapped, which has a limit of its own.
  const Outcome speed = speed_now(rules, cable.state);
  if (speed.verdict() == kFailed && is_down(cable.state)) {
    cable.down_at = cable.down_at.value_or(cable.state_at);
  } else {
    keep(Criterion::kSpeed, speed);
  }
}

}  // namespace fabricscope::acceptance
