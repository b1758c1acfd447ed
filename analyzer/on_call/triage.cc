#include "analyzer/on_call/triage.h"

#include <algorithm>

#include "analyzer/detect/detector.h"
#include "analyzer/incidents/forms.h"
#include "analyzer/incidents/impact.h"
#include "analyzer/job_paths/network_verdict.h"
#include "analyzer/on_call/incident_query.h"
#include "common/base/text.h"
#include "common/base/timestamp.h"

namespace fabricscope::analyzer {
namespace {

using Sign = WatchLog::Sign;

constexpr size_t kMostIncidentsListed = 50;
constexpr size_t kMostToldOfASign = 3;
constexpr size_t kLinksCountedForTriage = 512;
// There the other links take half of the time that an answer may.
constexpr size_t kLinksCountedInALargeFabric = 256;
// Time without evidence is passed over up to a tenth of the period, within these bounds. The lower
// is what an agent's restart costs.
constexpr Duration kGapAlwaysPassed = 30s;
constexpr Duration kGapNeverPassed = 2min;
// Loss is noted from seven probes in two minutes, which takes twice the ratio of one in one minute.
constexpr double kNotedOverSeen = 2;
constexpr double kCoarsestClearing = 0.01;
// A spraying transport sends a small part of each connection over any one cable.
constexpr double kCoarsestClearingByLoops = 0.03;
// Of a lone host's traffic, which may go anywhere, meeting a given uplink of its leaf.
constexpr double kChanceAboveALoneHost = 0.25;

// A counter is read once a minute.
constexpr Duration kSightingsLag = 70s;
// A routine report, a probe's timeout and some grace.
constexpr Duration kReportedAfter = 15s;

// How an incident bears on the question; the later, the more.
enum class Bearing : uint8_t { kNone, kBeside, kDoubt, kCharge };

bool lists(const google::protobuf::RepeatedPtrField<std::string>& ids, const std::string& id) {
  return std::ranges::count(ids, id) > 0;
}

class Triager {
 public:
  Triager(const Engine& engine, WatchLog& watch_log, const TriageCase& asked)
      : engine_(engine),
        evidence_(engine.evidence()),
        topology_(evidence_.topology()),
        watch_log_(watch_log),
        asked_(asked),
        period_(asked.period) {}

  Result<api::Triage> run() {
    place_hosts();
    FABRICSCOPE_TRY(settle_period());
    weigh_incidents();
    weigh_job();
    if (triage_.seconds_watched() > 0) {
      FABRICSCOPE_TRY(weigh_spells());
      weigh_coverage();
    }
    if (asked_.is_cut_short) doubts_.emplace_back(kTooMuch);
    conclude();
    return std::move(triage_);
  }

 private:
  static constexpr const char* kTooMuch =
      "Too much happened in the period to go through it all; ask about a shorter one.";

  void place_hosts() {
    for (const std::string& name : asked_.hosts) {
      const auto host = topology_.find_host(name);
      triage_.add_hosts(host ? topology_.device(*host).name : name);
      if (!host || topology_.device(*host).ports.empty()) {
        among_.strangers.push_back(printable(name));
        continue;
      }
      among_.hosts.push_back(*host);
      const std::vector<PortId>& nics = topology_.device(*host).ports;
      among_.nics.insert(among_.nics.end(), nics.begin(), nics.end());
    }
    sort_distinct(among_.hosts);
    sort_distinct(among_.nics);
    if (among_.hosts.size() > 1) among_.loose = among_.nics;
    among_.infiniband = count_on_infiniband(evidence_, among_.nics);
    footprint_ = Footprint(evidence_.routes(), among_, {}, evidence_.last_tick().sprayed());
  }

  bool is_a_short_gap(Duration gap) const {
    return 2 * gap < period_.length() &&
           gap <= std::clamp(period_.length() / 10, kGapAlwaysPassed, kGapNeverPassed);
  }

  Result<> settle_period() {
    const auto beginning = watch_log_.beginning();
    FABRICSCOPE_TRY(beginning);
    const Time first = beginning->value_or(Time::max());
    if (first > period_.from && first < period_.to) {
      period_.from = first;
      triage_.add_warnings(
          fmt::format("The record begins at {}. Nothing is known of the {} before that.",
                      format_time(first), format_duration(first - asked_.period.from)));
    }
    const auto watched = watch_log_.watched(period_);
    FABRICSCOPE_TRY(watched);
    *triage_.mutable_from() = to_timestamp(period_.from);
    *triage_.mutable_to() = to_timestamp(period_.to);
    triage_.set_seconds(static_cast<uint32_t>(period_.length() / 1s));
    triage_.set_seconds_watched(static_cast<uint32_t>(*watched / 1s));
    if (triage_.seconds_watched() == 0) {
      doubts_.push_back(fmt::format(
          "There is no data from {} to {}.{}", format_time(period_.from), format_time(period_.to),
          *beginning && first >= period_.to
              ? fmt::format(" The record begins at {}.", format_time(first))
              : ""));
    } else if (const Duration gap = period_.length() - *watched; gap > WatchLog::kRound) {
      (is_a_short_gap(gap) ? notes_ : doubts_)
          .push_back(fmt::format("There is no data for {} of the {}.", format_duration(gap),
                                 format_duration(period_.length())));
    }
    if (evidence_.last_tick().cut_off() && period_.to >= evidence_.now())
      doubts_.emplace_back("The collector hears almost no agents; check its network.");
    if (!among_.strangers.empty())
      doubts_.push_back(fmt::format("The topology has no NIC of {}.", list_of(among_.strangers)));
    return {};
  }

  double chance_at(const Component& place) const {
    const double chance = footprint_.chance_of(evidence_.routes(), place);
    if (chance > 0 || among_.hosts.size() != 1 || place.kind >= Component::Kind::kHost)
      return chance;
    const auto is_its_leaf = [&](PortId port) {
      return std::ranges::any_of(among_.nics, [&](PortId nic) {
        return topology_.owner(far_end(nic)) == topology_.owner(port);
      });
    };
    for (const PortId port : place.ports(topology_)) {
      if (!topology_.is_nic(port) && !topology_.is_nic(far_end(port)) &&
          (is_its_leaf(port) || is_its_leaf(far_end(port))))
        return kChanceAboveALoneHost;
    }
    return 0;
  }

  // A job's own paths were known at the time, and tell more than its hosts do now.
  Bearing bearing_on_job(const api::Incident& incident, Bearing on_hosts, Harm harm) const {
    if (std::ranges::any_of(asked_.job, [&](const api::JobView& it) {
          return lists(it.fabric().incidents(), incident.id());
        }))
      return Bearing::kCharge;
    if (!lists(incident.affected_jobs(), asked_.job.back().id()))
      return is_about_a_job(incident) ? Bearing::kNone : std::min(on_hosts, Bearing::kBeside);
    // Its own diagnosis takes an incident in a tick after that opens.
    if (incident.detected_at().seconds() >= asked_.job.back().at().seconds() &&
        on_hosts == Bearing::kCharge)
      return on_hosts;
    return harm == Harm::kCertain || harm == Harm::kUnseen ? Bearing::kDoubt : Bearing::kBeside;
  }

  // Traffic may be going round it while it waits for its repair.
  bool is_out_of_sight(const api::Incident& incident) const {
    return from_timestamp(incident.last_seen_at()) + kSightingsLag < period_.from;
  }

  Bearing bearing_of(const api::Incident& incident) const {
    const auto& tracked = engine_.tracker().tracked();
    const auto open = incident.state() != "open"
                          ? tracked.end()
                          : std::ranges::find(tracked, incident.id(),
                                              [](const auto& it) { return it.incident().id(); });
    Obstacle obstacle =
        open == tracked.end() ? Obstacle(topology_, incident) : Obstacle(topology_, *open);
    for (const api::Suspect& it : incident.also_hit()) {
      if (const auto place = place_of(topology_, it)) obstacle.reach.push_back(*place);
    }
    const double chance = obstacle.chance([&](const Component& it) { return chance_at(it); });
    const bool is_likely = chance >= kLikelyInTheWay;
    Bearing bearing = Bearing::kBeside;
    if (chance < kLeastChanceOfMeeting) {
      // It may have lain between them, in the cabling of its time.
      const bool is_lost = obstacle.suspects.empty() && obstacle.harm == Harm::kCertain;
      bearing = is_lost ? Bearing::kDoubt : Bearing::kNone;
    } else if (obstacle.harm == Harm::kCertain) {
      bearing = is_likely && !is_out_of_sight(incident) ? Bearing::kCharge : Bearing::kDoubt;
    } else if (obstacle.harm != Harm::kNone && is_likely &&
               (obstacle.harm == Harm::kUnseen || incident.base_severity() != "info")) {
      bearing = Bearing::kDoubt;
    }
    return asked_.job.empty() ? bearing : bearing_on_job(incident, bearing, obstacle.harm);
  }

  std::string when_seen(const api::Incident& incident) const {
    const Time began = from_timestamp(incident.opened_at());
    if (is_out_of_sight(incident))
      return "last seen at " + format_time(from_timestamp(incident.last_seen_at()));
    if (incident.state() == "open") return "since " + format_time(began);
    return fmt::format("for {} from {}",
                       format_duration(from_timestamp(incident.last_seen_at()) - began),
                       format_time(began));
  }

  struct Met {
    Bearing bearing = Bearing::kNone;
    const api::Incident* incident = nullptr;
    api::Incident form;  // of those that it had in the period, the one that bears most
  };

  // A part that began before the whole tells of time that the whole does not.
  bool is_told_by_its_whole(const api::Incident& part) const {
    if (!part.has_part_of()) return false;
    const auto whole = std::ranges::find(asked_.incidents, part.part_of(), &api::Incident::id);
    return whole != asked_.incidents.end() &&
           from_timestamp(whole->opened_at()) <= from_timestamp(part.opened_at()) + kReportedAfter;
  }

  std::vector<Met> incidents_met() const {
    std::vector<Met> met;
    for (const api::Incident& incident : asked_.incidents) {
      Met best;
      for (api::Incident& form : forms_of(incident)) {
        const Bearing bearing = is_seen_in(period_, form) ? bearing_of(form) : Bearing::kNone;
        if (bearing != Bearing::kNone && bearing >= best.bearing)
          best = {bearing, &incident, std::move(form)};
      }
      if (best.incident != nullptr && !is_told_by_its_whole(incident))
        met.push_back(std::move(best));
    }
    std::ranges::stable_sort(met, std::greater(), [](const Met& it) {
      return std::tuple(it.bearing, it.form.base_severity() == "page", !is_about_load(it.form));
    });
    return met;
  }

  void weigh_incidents() {
    std::vector<Met> met = incidents_met();
    if (met.size() > kMostIncidentsListed) {
      triage_.set_incidents_left_out(static_cast<uint32_t>(met.size() - kMostIncidentsListed));
      met.resize(kMostIncidentsListed);
    }
    for (const Met& it : met) {
      *triage_.add_incidents() = *it.incident;
      if (it.bearing == Bearing::kCharge) triage_.add_implicating(it.incident->id());
    }
    // The others speak for themselves.
    if (met.empty() || met.front().bearing == Bearing::kBeside) return;
    const auto& [bearing, first, form] = met.front();
    const std::string told = fmt::format("{}, {} ({})", form.summary(), when_seen(form), form.id());
    if (bearing == Bearing::kCharge) {
      charges_.push_back(told + ".");
    } else {
      doubts_.insert(doubts_.begin() + (triage_.seconds_watched() == 0 ? 1 : 0),
                     fmt::format("{}, may have been in the way.", told));
    }
    triage_.set_advice(
        first->state() == "open"
            ? first->advice()
            : fmt::format("It is over. `fabricscope explain {}` has the evidence.", first->id()));
  }

  void weigh_job() {
    if (asked_.job.empty()) return;
    triage_.set_job(asked_.job.back().id());
    const auto last_with = [&](auto holds) {
      const auto found = std::find_if(asked_.job.rbegin(), asked_.job.rend(), holds);
      return found == asked_.job.rend() ? nullptr : &*found;
    };
    const auto is_troubled = [](const api::JobView& it) {
      return it.verdict() != "healthy" && it.verdict() != "inconclusive";
    };
    const auto at = [&](const api::JobView& view, const std::string& text) {
      return fmt::format(
          "At {}: {}", format_time(std::max(from_timestamp(view.at()), asked_.period.from)), text);
    };
    if (const auto* it = last_with([](const auto& it) { return it.network() == "implicated"; })) {
      if (charges_.empty()) charges_.push_back(at(*it, it->fabric().summary()));
    }
    const api::JobView* troubled = last_with(is_troubled);
    if (troubled == nullptr) return;
    notes_.insert(notes_.begin(), at(*troubled, troubled->summary()));
    if (troubled->network() == "unknown")
      doubts_.push_back(at(*troubled, troubled->fabric().summary()));
    if (triage_.advice().empty()) triage_.set_advice(troubled->advice());
  }

  bool may_meet(const std::string& link_name) const {
    const auto link = Component::find(topology_, "link", link_name);
    return link && chance_at(*link) >= kLeastChanceOfMeeting;
  }

  Result<> weigh_spells() {
    struct Seen {
      Duration total{};
      WatchLog::Spell first;
    };
    std::map<Sign, std::map<std::string, Seen>, std::greater<>> seen;
    WatchLog::Names hosts;
    for (const DeviceId host : among_.hosts) hosts.insert(topology_.device(host).name);
    const auto whole = watch_log_.each_spell(period_, hosts, [&](const WatchLog::Spell& it) {
      if (it.sign == Sign::kLoss && !may_meet(it.name)) return;
      Seen& own = seen[it.sign].try_emplace(it.name, Seen{{}, it}).first->second;
      own.total += std::min(it.interval.to, period_.to) - std::max(it.interval.from, period_.from);
      if (it.interval.from < own.first.interval.from) own.first = it;
    });
    FABRICSCOPE_TRY(whole);
    if (!*whole) doubts_.emplace_back(kTooMuch);
    for (const auto& [sign, by_name] : seen) {
      std::vector<const Seen*> longest;
      for (const auto& [name, it] : by_name) longest.push_back(&it);
      std::ranges::stable_sort(longest, std::greater(), &Seen::total);
      const bool is_a_gap = sign == Sign::kUnprobed || sign == Sign::kUnread;
      counters_are_quiet_ &= is_a_gap || sign == Sign::kLoss;
      std::vector<std::string>& list = sign == Sign::kRetransmitting                   ? charges_
                                       : is_a_gap && is_a_short_gap(longest[0]->total) ? notes_
                                                                                       : doubts_;
      for (size_t at = 0; at < std::min(longest.size(), kMostToldOfASign); ++at) {
        const auto& [total, first] = *longest[at];
        list.push_back(fmt::format("{} That was so for {} from {}.", first.text,
                                   format_duration(std::max<Duration>(total, 1s)),
                                   format_time(std::max(first.interval.from, period_.from))));
      }
      if (longest.size() > kMostToldOfASign) {
        list.back() += fmt::format(" The like goes for {}.",
                                   count_of(longest.size() - kMostToldOfASign,
                                            sign == Sign::kLoss ? "more link" : "more host"));
      }
    }
    return {};
  }

  // A gap that is still running may prove to be of any length.
  void note_the_unheard() {
    std::vector<std::string> unheard;
    for (const DeviceId host : among_.hosts) {
      if (evidence_.flows().probes_of(host).settled_until + kReportedAfter <
          std::min(period_.to, evidence_.now()))
        unheard.push_back(topology_.device(host).name);
    }
    if (!unheard.empty()) {
      doubts_.push_back(fmt::format("The probes of {} are not known up to the end of the period.",
                                    list_of(unheard)));
    }
  }

  // Plans keep the same links covered at the same rate, so the present stands for the period.
  void weigh_coverage() {
    if (among_.nics.empty()) return;
    if (evidence_.loops().planes().count() > 0 && evidence_.totals().flow_seconds == 0)
      return weigh_loops();
    size_t work = 0;
    ComponentSet faults;
    for (const api::Incident& it : engine_.tracker().open()) {
      const Obstacle obstacle(topology_, it);
      if (obstacle.harm == Harm::kCertain && !obstacle.suspects.empty())
        faults.add(obstacle.suspects.front().first);
    }
    const Interval window = evidence_.view_window();
    const LinkSurvey links = survey_coverage(
        {evidence_, among_, footprint_, window, engine_.background(), faults},
        footprint_.links(evidence_.routes(), work),
        evidence_.legs().is_large() ? kLinksCountedInALargeFabric : kLinksCountedForTriage);
    // On one link it is passing, or it would be in the watch log.
    if (!links.loss.empty() && period_.to > window.from && charges_.empty())
      (links.lossy_link ? notes_ : doubts_).push_back("In the last minute, " + links.loss);
    // What a fault keeps from being probed is no news.
    if (!charges_.empty()) return;
    note_the_unheard();
    if (among_.hosts.size() == 1) {
      triage_.add_warnings(
          "A lone host is judged by its own links and its leaves' uplinks. Name its peers to take "
          "in the rest of the way.");
    }
    if (!links.unprobed_nics.empty()) {
      doubts_.push_back(fmt::format("Too few probes cross {} to say what they would show.",
                                    list_of(links.unprobed_nics)));
    } else if (!links.has_coverage()) {
      doubts_.push_back(fmt::format("Probes are known to cover only {} of the {}.",
                                    format_count(links.covered), count_of(links.links, "link")));
    } else if (links.loss.empty() && links.median_limit.value_or(1) > kCoarsestClearing) {
      doubts_.push_back(fmt::format("The links have too few probes to show a loss of {}.",
                                    format_percent(kCoarsestClearing)));
    }
    if (links.worst_limit && links.median_limit) {
      triage_.set_faintest_loss(std::min(1.0, kNotedOverSeen * *links.worst_limit));
      notes_.push_back(fmt::format(
          "Probes cover {} of the {} that their traffic may take. A loss of {} for two minutes "
          "would have shown on any of those, and of {} on the median one.",
          format_count(links.covered), count_of(links.links, "link"),
          format_percent(triage_.faintest_loss()),
          format_percent(kNotedOverSeen * *links.median_limit)));
    }
    note_counters();
  }

  // With two tiers, traffic keeps to its NICs' cables and their leaves' uplinks.
  void weigh_loops() {
    if (!charges_.empty()) return;
    note_the_unheard();
    const LoopTable& loops = evidence_.loops();
    std::vector<std::string> unprobed;
    std::set<DeviceId> leaves;
    for (const PortId nic : among_.nics) {
      if (!loops.is_probed(nic)) unprobed.push_back(topology_.port_name(nic));
      leaves.insert(topology_.owner(far_end(nic)));
    }
    size_t cables = among_.nics.size();
    size_t covered = cables - unprobed.size();
    for (const DeviceId leaf : leaves) {
      for (const PortId port : topology_.device(leaf).ports) {
        if (topology_.is_nic(far_end(port))) continue;
        ++cables;
        covered += loops.is_probed(port) ? 1 : 0;
      }
    }
    const std::string coverage =
        fmt::format("Loop probes cover {} of the {} that their traffic may take.",
                    format_count(covered), count_of(cables, "cable"));
    triage_.set_faintest_loss(loops.faintest_loss());
    if (!unprobed.empty())
      doubts_.push_back(fmt::format("No loop probes cross {}.", list_of(unprobed)));
    (10 * covered < 9 * cables || triage_.faintest_loss() > kCoarsestClearingByLoops ? doubts_
                                                                                     : notes_)
        .push_back(fmt::format("{} It takes a loss of {} for two minutes to be sure to show.",
                               coverage, format_percent(triage_.faintest_loss())));
    note_counters();
  }

  void note_counters() {
    const uint32_t counted =
        read_nic_signs(evidence_, among_.nics, evidence_.view_window(), {}).counted;
    notes_.push_back(
        counted == 0
            ? "No counters of retransmissions, timeouts or pauses are read from their NICs, so "
              "fainter loss would not show."
            : fmt::format("Counters of retransmissions, timeouts or pauses are read from {} of "
                          "their {}{}.",
                          format_count(counted), count_of(among_.nics.size(), "NIC"),
                          counters_are_quiet_ ? ", and were quiet" : ""));
  }

  void conclude() {
    triage_.set_network(!charges_.empty()  ? "implicated"
                        : !doubts_.empty() ? "unknown"
                                           : "cleared");
    std::vector<std::string> told = std::move(charges_);
    told.insert(told.end(), doubts_.begin(), doubts_.end());
    if (told.empty()) {
      told.push_back(
          fmt::format("No fault was in the way of {} in these {}.",
                      asked_.job.empty() ? count_of(among_.hosts.size(), "host") : "the job",
                      format_duration(period_.length())));
    }
    told.insert(told.end(), notes_.begin(), notes_.end());
    triage_.set_summary(told.front());
    triage_.mutable_evidence()->Add(told.begin() + 1, told.end());
    if (!triage_.advice().empty()) return;
    triage_.set_advice(
        triage_.network() == "cleared"
            ? "Look at the hosts and the job. `fabricscope job diagnose` reads its dumps and logs."
        : triage_.network() == "implicated"
            ? "No link has been named. `fabricscope top --by errors` ranks the ports, and "
              "`fabricscope check` probes among the hosts now."
            : "`fabricscope check` probes among the hosts now, and `fabricscope status` says what "
              "is not being watched.");
  }

  const Engine& engine_;
  const Evidence& evidence_;
  const Topology& topology_;
  WatchLog& watch_log_;
  const TriageCase& asked_;
  Interval period_;
  JobConnections among_;
  Footprint footprint_;
  bool counters_are_quiet_ = true;
  // The first of the first list that has any is the summary.
  std::vector<std::string> charges_;
  std::vector<std::string> doubts_;
  std::vector<std::string> notes_;
  api::Triage triage_;
};

}  // namespace

Result<api::Triage> triage(const Engine& engine, WatchLog& watch_log, const TriageCase& asked) {
  return Triager(engine, watch_log, asked).run();
}

}  // namespace fabricscope::analyzer
