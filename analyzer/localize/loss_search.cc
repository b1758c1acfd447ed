#include "analyzer/localize/loss_search.h"

#include <algorithm>

#include "analyzer/localize/episode.h"

namespace fabricscope::analyzer {
namespace {

constexpr int kMostRounds = 16;
// A lesser fault is taken from another's episode only when that leaves no doubt about it.
constexpr double kBeyondDoubt = 0.99;
// Reports lag by up to this, so a fault last seen this much earlier than another has ended.
constexpr Duration kReportLag = 12s;

class LossSearch {
 public:
  LossSearch(const Evidence& evidence, const LossSearchOptions& options)
      : topology_(evidence.topology()), window_(evidence.window()), options_(options) {
    for (const Witness& witness : witnesses_of(evidence)) {
      open_.push_back(
          {witness, window_.from, witness.flow->loss_times(witness.direction, window_)});
    }
  }

  std::vector<LocatedFault> run() {
    int bursts = 0;
    for (int round = 0; round < kMostRounds; ++round) {
      const auto episode = hottest_episode(losses_through(std::nullopt), window_);
      const bool burst = episode && episode->length() < options_.shortest_fault;
      if (burst && bursts++ < options_.bursts_overlooked) {
        overlook(*episode);
      } else if (!(episode && !burst && explain(*episode)) && !explain(window_)) {
        break;
      }
    }
    return std::move(found_);
  }

 private:
  // A witness, less what has been explained or overlooked.
  struct Open : Witness {
    Time from;
    std::vector<Time> losses;
  };

  std::vector<Time> losses_through(std::optional<Component> component) const {
    std::vector<Time> losses;
    for (const Open& witness : open_) {
      if (witness.losses.empty() ||
          (component && component->share(topology_, *witness.paths) == 0)) {
        continue;
      }
      losses.insert(losses.end(), witness.losses.begin(), witness.losses.end());
    }
    return losses;
  }

  void overlook(Interval burst) {
    for (Open& witness : open_) {
      std::erase_if(witness.losses, [&](Time time) { return burst.contains(time); });
    }
  }

  bool explain(Interval interval) {
    std::vector<Observation> observations;
    double all_lost = 0;
    for (const Open& witness : open_) {
      const Tally tally = witness.tally({std::max(interval.from, witness.from), interval.to});
      const auto lost =
          static_cast<double>(std::count_if(witness.losses.begin(), witness.losses.end(),
                                            [&](Time it) { return interval.contains(it); }));
      observations.push_back({witness.paths, tally.sent - tally.lost + lost, lost});
      all_lost += lost;
    }
    if (all_lost == 0) return false;
    std::vector<Fault> faults = localize(topology_, observations, options_.localizer);
    for (Fault& fault : faults) {
      if (&fault == &faults.front() || fault.candidates.front().confidence >= kBeyondDoubt) {
        accept(std::move(fault));
      }
    }
    return !faults.empty();
  }

  void accept(Fault fault) {
    const Component component = fault.candidates.front().component;
    const std::vector<Time> losses = losses_through(component);
    if (losses.empty()) return;
    Interval episode = hottest_episode(losses, window_).value_or(span_of(losses));
    if (episode.length() < options_.shortest_fault) episode = span_of(losses);
    for (Open& witness : open_) {
      const double share = component.share(topology_, *witness.paths);
      if (share == 0 || (share < 1 && witness.losses.empty())) continue;
      witness.from = std::max(witness.from, episode.to + 1us);
      std::erase_if(witness.losses, [&](Time time) { return time <= episode.to; });
    }
    if (episode.length() < options_.shortest_fault) return;
    LocatedFault located{std::move(fault.candidates), episode, episode};
    const auto same = std::find_if(found_.begin(), found_.end(),
                                   [&](const LocatedFault& it) { return same_place(it, located); });
    if (same == found_.end()) {
      found_.push_back(std::move(located));
    } else {
      merge(*same, std::move(located));
    }
  }

  // The likeliest of a fault's suspects on the same cable or device as `component`.
  const Candidate* suspect_at(const LocatedFault& fault, const Component& component) const {
    for (const Candidate& it : fault.candidates) {
      if (it.confidence >= options_.least_confidence &&
          it.component.subject(topology_) == component.subject(topology_))
        return &it;
    }
    return nullptr;
  }

  bool same_place(const LocatedFault& a, const LocatedFault& b) const {
    return suspect_at(a, b.likeliest()) != nullptr || suspect_at(b, a.likeliest()) != nullptr;
  }

  // One cable is one fault, whether it changed with time or loses differently each way.
  void merge(LocatedFault& kept, LocatedFault other) const {
    const Interval seen{std::min(kept.seen.from, other.seen.from),
                        std::max(kept.seen.to, other.seen.to)};
    const bool together = std::chrono::abs(other.seen.to - kept.seen.to) <= kReportLag;
    const bool surer = suspect_at(kept, other.likeliest()) != nullptr &&
                       other.candidates[0].confidence > kept.candidates[0].confidence;
    if (together ? surer : other.seen.to > kept.seen.to) std::swap(kept, other);
    kept.seen = seen;

    const Component link = kept.likeliest();
    const Candidate* match = suspect_at(other, link);
    if (!together || link.kind != Component::Kind::kLink || match == nullptr ||
        match->component == link)
      return;
    const Component cable = Component::cable(LinkId{link.id});
    for (const Candidate& it : kept.candidates) {
      if (it.component == cable) kept.candidates[0].confidence += it.confidence;
    }
    std::erase_if(kept.candidates, [&](const Candidate& it) { return it.component == cable; });
    kept.candidates[0].component = cable;
  }

  const Topology& topology_;
  Interval window_;
  const LossSearchOptions& options_;
  std::vector<Open> open_;
  std::vector<LocatedFault> found_;
};

}  // namespace

std::vector<Witness> witnesses_of(const Evidence& evidence) {
  std::vector<Witness> witnesses;
  witnesses.reserve(2 * evidence.flows().size());
  for (const auto& [id, flow] : evidence.flows()) {
    for (const Direction direction : kDirections) {
      witnesses.push_back({&flow, direction, &flow.paths(direction, evidence.routes())});
    }
  }
  return witnesses;
}

std::vector<LocatedFault> search_losses(const Evidence& evidence,
                                        const LossSearchOptions& options) {
  const auto& flows = evidence.flows();
  const auto is_clean = [](const auto& flow) { return flow.second.losses().empty(); };
  if (std::all_of(flows.begin(), flows.end(), is_clean)) return {};
  return LossSearch(evidence, options).run();
}

}  // namespace fabricscope::analyzer
