#include "analyzer/detect/loss_account.h"

#include <algorithm>
#include <cmath>
#include <functional>
#include <set>

#include <fmt/format.h>

#include "analyzer/detect/loss_advice.h"
#include "common/base/text.h"

namespace fabricscope::analyzer {
namespace {

constexpr size_t kFlowsShown = 3;
constexpr int kRuledOutShown = 6;
constexpr int kMostSuspects = 64;

std::string lost_of(const Tally& tally) {
  return fmt::format("{} of {} lost",
                     tally.whole_lost() == 0 ? "none" : format_count(tally.whole_lost()),
                     count_of(tally.whole_sent(), "probe"));
}

// Wilson's 95% interval.
std::string likely_range(const Tally& tally) {
  constexpr double kZ = 1.96;
  const double centre = tally.lost + kZ * kZ / 2;
  const double spread = kZ * std::sqrt(tally.lost * (1 - tally.ratio()) + kZ * kZ / 4);
  const double whole = tally.sent + kZ * kZ;
  return fmt::format("likely {} to {}", format_percent((centre - spread) / whole),
                     format_percent((centre + spread) / whole));
}

// The reports at either edge of heavy loss also hold deliveries from outside it, enough to make a
// short black hole look like partial loss.
Interval counted_part(const LocatedFault& fault) {
  const Interval& episode = fault.episode;
  if (fault.candidates.front().loss_ratio < 0.5) return episode;
  return {episode.from + 1s, episode.to - 1s};
}

class Account {
 public:
  Account(const Evidence& evidence, const LocatedFault& fault,
          const std::vector<LocatedFault>& all_faults, const ProbeLossOptions& options)
      : topology_(evidence.topology()),
        fault_(fault),
        counted_(counted_part(fault)),
        options_(options),
        finding_{.seen = fault.seen} {
    std::vector<Seen> shared;
    for (const Witness& witness : witnesses_of(evidence)) {
      const Seen seen{witness, witness.tally(counted_)};
      if (seen.counts.sent == 0) continue;
      const bool elsewhere =
          std::any_of(all_faults.begin(), all_faults.end(), [&](const auto& other) {
            return &other != &fault && share(other.likeliest(), seen) == 1;
          });
      if (share(fault.likeliest(), seen) > 0) {
        (elsewhere ? shared : through_).push_back(seen);
      } else if (!elsewhere) {
        around_.push_back(seen);
      }
    }
    if (total(through_).lost == 0) through_ = std::move(shared);
  }

  Finding write() {
    add_suspects();
    const double ratio = add_loss();
    add_sizes();
    add_flows();
    add_ruled_out();

    const bool black_hole = ratio >= options_.black_hole_ratio;
    api::Incident& incident = finding_.description;
    incident.set_kind(black_hole ? "black_hole" : "packet_loss");
    incident.set_severity(ratio >= options_.page_ratio ? "page" : "ticket");
    incident.set_loss_ratio(std::round(ratio * 1e6) / 1e6);
    const LossVerdict verdict{fault_.likeliest(), ratio, black_hole, clear_,
                              incident.suspects_size() - 1};
    incident.set_summary(loss_summary(topology_, verdict));
    incident.set_advice(loss_advice(topology_, verdict));

    return std::move(finding_);
  }

 private:
  struct Seen : Witness {
    Tally counts;
  };

  double share(const Component& component, const Seen& seen) const {
    return component.share(topology_, *seen.paths);
  }

  template <class Keep>
  static Tally total(const std::vector<Seen>& witnesses, Keep keep) {
    Tally sum;
    for (const Seen& seen : witnesses) {
      if (keep(seen)) sum += seen.counts;
    }
    return sum;
  }
  static Tally total(const std::vector<Seen>& witnesses) {
    return total(witnesses, [](const Seen&) { return true; });
  }

  void add_suspects() {
    // A host's three ways of failing share one name.
    std::vector<std::pair<Component, double>> suspects;
    double at_likeliest = 0;
    for (const Candidate& candidate : fault_.candidates) {
      const Component& component = candidate.component;
      if (component.subject(topology_) == fault_.likeliest().subject(topology_)) {
        at_likeliest += candidate.confidence;
      }
      const auto known = std::find_if(suspects.begin(), suspects.end(), [&](const auto& it) {
        return it.first.name(topology_) == component.name(topology_);
      });
      if (known == suspects.end()) {
        suspects.emplace_back(component, candidate.confidence);
      } else {
        known->second += candidate.confidence;
      }
    }
    clear_ = at_likeliest >= options_.clear_confidence;
    finding_.confirm_for = at_likeliest >= options_.sure_confidence ? options_.confirm_sure_for
                                                                    : options_.confirm_unsure_for;
    for (const auto& [component, confidence] : suspects) {
      const int listed = finding_.description.suspects_size();
      if (listed > 0 && (confidence < options_.search.least_confidence || listed == kMostSuspects))
        break;
      finding_.add_suspect(component.type(), component.name(topology_), confidence);
      named_.insert(component.name(topology_));
      finding_.subjects.push_back(component.subject(topology_));
    }
    if (!fault_.likeliest().is_device()) return;
    for (const PortId port : topology_.device(DeviceId{fault_.likeliest().id}).ports) {
      finding_.covers.push_back(topology_.cable_name(link_from(port)));
    }
  }

  // Returns the loss ratio: counted where paths are known, and otherwise the model's estimate.
  double add_loss() {
    const auto is_certain = [&](const Seen& seen) { return share(fault_.likeliest(), seen) == 1; };
    const auto flows = std::count_if(through_.begin(), through_.end(), is_certain);
    const Tally certain = total(through_, is_certain);
    const Tally doubtful = total(through_, std::not_fn(is_certain));
    if (flows > 0) {
      const auto lossy = std::count_if(through_.begin(), through_.end(), [&](const Seen& seen) {
        return is_certain(seen) && seen.counts.lost > 0;
      });
      const std::string range = certain.lost < certain.sent ? ", " + likely_range(certain) : "";
      finding_.add_evidence(
          "loss",
          fmt::format("Across it: {} in {} ({}{}), on {} of {}.", lost_of(certain),
                      format_duration(counted_.length()), format_percent(certain.ratio()), range,
                      lossy, count_of(flows, "flow")),
          certain);
    }
    if (doubtful.lost > 0) {
      finding_.add_evidence(
          "paths", fmt::format("On untraced paths that may cross it: {}.", lost_of(doubtful)),
          doubtful);
    }
    const Tally rest = total(around_);
    finding_.add_evidence("background", fmt::format("Everywhere else: {}.", lost_of(rest)), rest);
    return certain.lost > doubtful.lost ? certain.ratio() : fault_.candidates.front().loss_ratio;
  }

  void add_sizes() {
    // The largest size is 0 in a plan, and last here.
    std::map<uint32_t, Tally> by_size;
    for (const Seen& seen : through_) {
      const std::vector<uint32_t>& sizes = seen.flow->sizes();
      for (uint32_t size_class = 0; size_class < sizes.size(); ++size_class) {
        by_size[sizes[size_class] - 1] += seen.tally(counted_, size_class);
      }
    }
    double sent_so_far = 0;
    for (auto& [key, tally] : by_size) {
      // Rounding the running total makes the sizes add up.
      const double before = std::round(sent_so_far);
      sent_so_far += tally.sent;
      tally.sent = std::round(sent_so_far) - before;
      const std::string size = key + 1 == 0 ? "the MTU" : count_of(key + 1, "byte");
      finding_.add_evidence("size", fmt::format("At {}: {}.", size, lost_of(tally)), tally);
    }
  }

  void add_flows() {
    std::stable_sort(through_.begin(), through_.end(),
                     [](const Seen& a, const Seen& b) { return a.counts.lost > b.counts.lost; });
    for (size_t shown = 0; shown < std::min(kFlowsShown, through_.size()); ++shown) {
      const Seen& seen = through_[shown];
      if (seen.counts.lost == 0) break;
      const Leg& leg = seen.flow->flow().leg(seen.direction);
      const std::string port =
          leg.source_port == 0 ? "" : fmt::format(", source port {}", leg.source_port);
      finding_.add_evidence("flow",
                            fmt::format("From {} to {}{}: {}.", topology_.port_name(leg.from),
                                        topology_.port_name(leg.to), port, lost_of(seen.counts)),
                            seen.counts);
    }
  }

  // What an engineer would ask about first, then what the model found nearest.
  std::vector<Component> alternatives() const {
    std::vector<Component> alternatives;
    if (fault_.likeliest().kind == Component::Kind::kLink) {
      const LinkId link{fault_.likeliest().id};
      alternatives.push_back(Component::link(opposite(link)));
      for (const PortId port : topology_.device(topology_.from_device(link)).ports) {
        if (topology_.to_device(link_from(port)) == topology_.to_device(link) &&
            alternatives.size() < 3) {
          if (link_from(port) != link) alternatives.push_back(Component::link(link_from(port)));
        }
      }
    }
    for (const Candidate& candidate : fault_.candidates) {
      const Component::Kind kind = candidate.component.kind;
      // The cable and the NIC of another link say no more than that link does.
      if (kind != Component::Kind::kCable && kind != Component::Kind::kNic) {
        alternatives.push_back(candidate.component);
      }
    }
    return alternatives;
  }

  void add_ruled_out() {
    const Tally all = total(through_);
    for (const Component& other : alternatives()) {
      if (finding_.description.ruled_out_size() == kRuledOutShown) break;
      if (!named_.insert(other.name(topology_)).second) continue;
      const Tally missed = total(through_, [&](const Seen& it) { return share(other, it) == 0; });
      const Tally apart = total(around_, [&](const Seen& it) { return share(other, it) == 1; });
      std::vector<std::string> reasons;
      if (missed.lost == all.lost) {
        reasons.emplace_back("none of the lost probes crossed it");
      } else if (missed.lost > 0) {
        reasons.push_back(fmt::format("{} of the {} lost probes did not cross it",
                                      format_count(missed.whole_lost()),
                                      format_count(all.whole_lost())));
      }
      if (apart.whole_sent() > 0) reasons.push_back("on its other flows, " + lost_of(apart));
      if (reasons.empty()) reasons.emplace_back("it fits the pattern of loss far worse");
      finding_.rule_out(other.type(), other.name(topology_),
                        fmt::format("{}", fmt::join(reasons, "; ")));
    }
  }

  const Topology& topology_;
  const LocatedFault& fault_;
  Interval counted_;
  const ProbeLossOptions& options_;
  std::vector<Seen> through_;  // may cross the likeliest suspect
  std::vector<Seen> around_;   // do not
  std::set<std::string> named_;
  bool clear_ = false;
  Finding finding_;
};

}  // namespace

Finding account_for(const Evidence& evidence, const LocatedFault& fault,
                    const std::vector<LocatedFault>& all_faults, const ProbeLossOptions& options) {
  return Account(evidence, fault, all_faults, options).write();
}

}  // namespace fabricscope::analyzer
