#include "analyzer/offline/offline_analysis.h"

#include <algorithm>

#include "analyzer/detect/loss_account.h"
#include "analyzer/incidents/places.h"
#include "analyzer/localize/background.h"
#include "analyzer/localize/distributions.h"
#include "common/base/text.h"
#include "common/base/timestamp.h"

namespace fabricscope::analyzer {
namespace {

constexpr uint32_t kFewestLostAtAPlace = 3;
// A place must have this much more loss than its share, in nats, to be worth a contest.
constexpr double kWorthAContest = 4;
constexpr int kMostOfflineContests = 2000;
// In nats, plus the logarithm of the number of links in the evidence: how much better a fault must
// explain its legs than the background, and than a healthy link at its worst.
constexpr double kMarginOverBackground = 7;
constexpr double kMarginOverHealthy = 3;
// Healthy links lose up to five times the background, and a fault must stand well clear of that.
constexpr double kHealthyTimes = 5;
constexpr double kFaultyTimes = 10;
// A leg that loses this much more than its share, in nats and beyond chance, is not background.
constexpr double kNotableNats = 5;
constexpr double kNotableRatio = 1e-3;
constexpr size_t kLinesShown = 3;

}  // namespace

class OfflineAnalysis::Search {
 public:
  explicit Search(OfflineAnalysis& analysis) : analysis_(analysis), legs_(analysis.legs_) {
    for (uint32_t id = 0; id < analysis.rows_.size(); ++id) {
      const Tally counts = analysis.rows_[id].counts;
      all_ += counts;
      crossings_ += (counts.sent - counts.lost) * legs_.path(LegId{id}).length();
      if (counts.lost > 0) lossy_.push_back({LegId{id}, Tally::whole(counts.lost)});
      has_gaps_ |= !legs_.path(LegId{id}).exact();
    }
    for (uint32_t link = 0; link < legs_.topology().link_count(); ++link) {
      links_crossed_ += legs_.on(LinkId{link}).empty() ? 0 : 1;
    }
    log_links_ = std::log(has_gaps_ ? legs_.topology().link_count() : std::max(links_crossed_, 1U));
  }

  std::vector<Dossier> run() {
    const std::vector<LossPlace> places = map_losses(legs_, lossy_, kFewestLostAtAPlace);
    Background background(analysis_, lossy_, crossings_, places);
    background_ = background.ratio();
    for (const LossPlace& place : places) {
      const auto seeds = [&] {
        std::vector<LegId> left;
        for (const LossyLeg& it : place.lossy) {
          if (!analysis_.explained_[index(it.leg)]) left.push_back(it.leg);
        }
        return left;
      };
      while (stands_out(place.component, seeds()) && explain(seeds(), background)) {
      }
    }
    // Where paths are not known, a fault's losses need not gather at any place that is certain.
    for (bool found = has_gaps_; found;) {
      std::vector<LegId> seeds;
      for (const LossyLeg& it : lossy_) {
        if (!analysis_.explained_[index(it.leg)] && !legs_.path(it.leg).exact())
          seeds.push_back(it.leg);
      }
      found = explain(seeds, background);
    }
    reconsider(background);
    std::vector<Dossier> faults;
    for (Dossier& it : found_) {
      const auto joins = [&](Dossier& known) { return join_directions(known, it); };
      if (std::none_of(faults.begin(), faults.end(), joins)) faults.push_back(std::move(it));
    }
    return faults;
  }

  // Gives the verdict when no fault has been found.
  void conclude(api::Incidents& incidents) const {
    std::vector<std::pair<double, LegId>> notable;
    for (const LossyLeg& it : lossy_) {
      const Tally counts = analysis_.tally(it.leg);
      const double healthy = kHealthyTimes * background_ * legs_.path(it.leg).length();
      const double nats = excess_nats(counts.lost, counts.sent * healthy);
      if (nats > kNotableNats + std::log(legs_.count())) notable.emplace_back(-nats, it.leg);
    }
    std::sort(notable.begin(), notable.end());
    if (notable.empty() && all_.ratio() < kNotableRatio) {
      incidents.set_verdict("no_fault_found");
      incidents.set_summary("No fault found. " + scope());
      return;
    }
    std::vector<std::string> worst;
    for (const auto& [nats, leg] :
         std::span(notable).first(std::min(notable.size(), kLinesShown))) {
      worst.push_back(
          fmt::format("{} ({})", analysis_.origin_of(leg), lost_of(analysis_.tally(leg))));
    }
    incidents.set_verdict("unexplained_loss");
    incidents.set_summary(
        fmt::format("There is loss that no one component explains. {}{}", scope(),
                    worst.empty() ? "" : fmt::format(" The worst: {}.", list_of(worst))));
  }

  std::string scope() const {
    return fmt::format(
        "On {}, {}. They cross {}{} of {}.", count_of(legs_.count(), "path"), lost_of(all_),
        has_gaps_ ? "links that the evidence does not name, and " : "",
        format_count(links_crossed_), count_of(legs_.topology().link_count(), "link"));
  }

 private:
  bool stands_out(const Component& component, const std::vector<LegId>& lossy) const {
    double lost = 0;
    for (const LegId leg : lossy) lost += analysis_.tally(leg).lost;
    if (lost < kFewestLostAtAPlace) return false;
    double expected = 0;
    const auto add = [&](LegId leg) {
      expected += analysis_.tally(leg).sent * legs_.path(leg).length() * background_;
    };
    if (component.is_device()) {
      for (const Crossing& it : component.crossings(legs_)) {
        if (it.share == 1) add(it.leg);
      }
    } else {
      for (const LegId leg : legs_.on(LinkId{component.id})) add(leg);
    }
    return excess_nats(lost, 1.5 * expected) >= kWorthAContest;
  }

  bool is_convincing(const Dossier& dossier) const {
    const Candidate& first = dossier.fault.candidates.front();
    const Dossier::Pool pool = dossier.pool(legs_);
    // Where only some of the pooled legs meet the fault, the healthy links of their own paths could
    // do what it does.
    if (first.pattern == LossModel::Pattern::kSomeFlows ||
        (first.pattern == LossModel::Pattern::kEven && pool.share < 1)) {
      return dossier.lossy().size() > 1 &&
             first.loss_ratio >= kHealthyTimes * dossier.background * pool.links;
    }
    const double healthy = dossier.background * (pool.links + (kHealthyTimes - 1) * pool.share);
    return first.loss_ratio >= kFaultyTimes * dossier.background &&
           excess_nats(pool.counts.lost, pool.counts.sent * healthy) >=
               log_links_ + kMarginOverHealthy;
  }

  std::optional<Dossier> judge(const std::vector<LegId>& seeds,
                               const Background& background) const {
    auto fault = localize(analysis_, seeds, background_, log_links_ + kMarginOverBackground);
    if (!fault) return std::nullopt;
    Dossier dossier{.fault = std::move(*fault)};
    dossier.witnesses = witnesses_to(analysis_, dossier.likeliest());
    dossier.background = background.ratio_without(dossier.likeliest());
    if (!is_convincing(dossier)) return std::nullopt;
    add_alternatives(analysis_, dossier);
    return dossier;
  }

  void set_aside(const Dossier& dossier) {
    const bool sprayed = dossier.fault.candidates[0].pattern == LossModel::Pattern::kSprayed;
    for (const Crossing& it : dossier.likeliest().crossings(legs_)) {
      if (it.share == 1 || sprayed || analysis_.may_be_lossy(it.leg))
        analysis_.explained_[index(it.leg)] = true;
    }
  }

  bool explain(const std::vector<LegId>& seeds, Background& background) {
    auto dossier = ++contests_ > kMostOfflineContests ? std::nullopt : judge(seeds, background);
    if (!dossier) return false;
    background.leave_out(dossier->likeliest());
    background_ = background.ratio();
    set_aside(*dossier);
    found_.push_back(std::move(*dossier));
    return true;
  }

  // A fault may have been helped by the losses of those that were found after it.
  void reconsider(const Background& background) {
    for (auto fault = found_.begin(); fault != found_.end();) {
      const std::vector<LegId> lossy = fault->lossy();
      if (std::any_of(fault + 1, found_.end(), [&](const Dossier& it) {
            return is_on_many(legs_, it.likeliest(), lossy);
          })) {
        analysis_.explained_.assign(legs_.size(), false);
        for (const Dossier& other : found_) {
          if (&other != &*fault) set_aside(other);
        }
        auto again = judge(lossy, background);
        if (!again) {
          fault = found_.erase(fault);
          continue;
        }
        *fault = std::move(*again);
      }
      ++fault;
    }
  }

  OfflineAnalysis& analysis_;
  const LegTable& legs_;
  std::vector<LossyLeg> lossy_;
  Tally all_;
  double crossings_ = 0;
  uint32_t links_crossed_ = 0;
  bool has_gaps_ = false;
  double log_links_ = 0;
  double background_ = 0;
  int contests_ = 0;
  std::vector<Dossier> found_;
};

void OfflineAnalysis::add(const Path& path, uint64_t sent, uint64_t lost, std::string_view source,
                          uint64_t line) {
  if (sent == 0) return;
  if (sources_.empty() || sources_.back() != source) sources_.emplace_back(source);
  legs_.set(LegId{static_cast<uint32_t>(rows_.size())}, path);
  is_lossy_.push_back(lost > 0);
  rows_.push_back({{static_cast<double>(sent), static_cast<double>(lost)},
                   static_cast<uint32_t>(sources_.size() - 1),
                   static_cast<uint32_t>(line)});
}

std::string OfflineAnalysis::origin_of(LegId leg) const {
  const Topology& topology = legs_.topology();
  const Line& line = rows_[index(leg)];
  return fmt::format("{}:{}, from {} to {}", printable(sources_[line.source]), line.number,
                     topology.device(legs_.path(leg).from()).name,
                     topology.device(legs_.path(leg).to(topology)).name);
}

api::Incidents OfflineAnalysis::diagnose(Time at) {
  api::Incidents incidents;
  if (rows_.empty()) {
    incidents.set_verdict("no_evidence");
    incidents.set_summary(
        "There is no evidence: not one probe was sent, so nothing is known about the fabric.");
    return incidents;
  }
  explained_.assign(rows_.size(), false);
  Search search(*this);
  for (const Dossier& dossier : search.run()) {
    Finding finding = account_for(legs_.topology(), dossier, shape_of(dossier), std::nullopt, {});
    add_places(legs_.topology(), finding.description);
    for (const Dossier::Witness& it :
         std::span(dossier.witnesses).first(std::min(kLinesShown, dossier.lossy().size()))) {
      finding.add_evidence("flow", fmt::format("At {}: {}.", origin_of(it.leg), lost_of(it.counts)),
                           it.counts);
    }
    api::Incident& incident = *incidents.add_incidents() = std::move(finding.description);
    incident.set_severity(incident.base_severity());
    incident.set_id(
        incident_id(fmt::format("{} {}", incidents.incidents_size(), incident.suspects(0).name())));
    incident.set_state("open");
    *incident.mutable_opened_at() = *incident.mutable_detected_at() =
        *incident.mutable_last_seen_at() = to_timestamp(at);
  }
  if (incidents.incidents().empty()) {
    search.conclude(incidents);
  } else {
    incidents.set_verdict("incidents");
    incidents.set_summary(
        fmt::format("{} found. {}", count_of(incidents.incidents_size(), "fault"), search.scope()));
  }
  return incidents;
}

}  // namespace fabricscope::analyzer
