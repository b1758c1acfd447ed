#include "analyzer/localize/localizer.h"

#include <algorithm>
#include <cmath>

namespace fabricscope::analyzer {
namespace {

// A candidate this many nats behind the best has a confidence below one in 20,000.
constexpr double kNegligible = 10;
constexpr size_t kRunnersUp = 12;

class Search {
 public:
  Search(const Topology& topology, std::span<const Observation> observations,
         const LocalizerOptions& options)
      : options_(options),
        penalty_(options.margin + std::log(std::max(topology.link_count(), 1U))),
        model_(topology, observations, options.model) {}

  std::vector<Fault> run() {
    grow();
    // What was chosen early, with other faults still unexplained, may now have a better rival.
    for (const Component& component : std::exchange(order_, {})) reconsider(component);
    std::vector<std::pair<double, Fault>> faults;
    for (const Component& component : order_) {
      const double loss_ratio = model_.faults().at(component);
      if (loss_ratio < options_.least_times_background * model_.background()) continue;
      model_.remove_fault(component);
      const std::vector<Scored> rivals = rank(component, kNegligible, kRunnersUp);
      model_.add_fault(component, loss_ratio);
      if (!rivals.empty()) faults.emplace_back(rivals.front().score, weigh(rivals));
    }
    std::stable_sort(faults.begin(), faults.end(),
                     [](const auto& a, const auto& b) { return a.first > b.first; });
    std::vector<Fault> strongest_first;
    strongest_first.reserve(faults.size());
    for (auto& [score, fault] : faults) strongest_first.push_back(std::move(fault));
    return strongest_first;
  }

 private:
  struct Scored {
    Component component;
    double loss_ratio;
    double score;  // the gain in likelihood, with the prior
  };

  double log_prior(const Component& component) const {
    if (component.is_device()) return std::log(options_.device_odds);
    if (component.kind == Component::Kind::kNic) return std::log(options_.nic_odds);
    return component.kind == Component::Kind::kCable ? std::log(options_.cable_odds) : 0;
  }

  // Scores candidates for one more fault, best first: all that may come within `slack` of the best,
  // and at least `at_least`. The limits spare the fitting of nearly all the others.
  std::vector<Scored> rank(std::optional<Component> near, double slack, size_t at_least) const {
    const auto best_first = [](const Scored& a, const Scored& b) { return a.score > b.score; };
    std::vector<Scored> ranked;
    for (const auto& [component, limit] : model_.gain_limits(near)) {
      ranked.push_back({component, 0, limit + log_prior(component)});
    }
    std::stable_sort(ranked.begin(), ranked.end(), best_first);
    double best = 0;
    size_t fitted = 0;
    for (; fitted < ranked.size(); ++fitted) {
      Scored& candidate = ranked[fitted];
      if (fitted >= at_least && candidate.score < best - slack) break;
      const LossModel::Fit fit = model_.fit_fault(candidate.component);
      candidate.loss_ratio = fit.loss_ratio;
      candidate.score = fit.gain + log_prior(candidate.component);
      best = std::max(best, candidate.score);
    }
    ranked.resize(fitted, {});
    std::stable_sort(ranked.begin(), ranked.end(), best_first);
    return ranked;
  }

  // Adds the best candidate if it pays its way. The background is fitted both without it and with
  // it, so what counts is that loss is concentrated on it, not that there is loss.
  bool try_to_add(std::optional<Component> near) {
    const double without = model_.fit_background();
    const std::vector<Scored> ranked = rank(near, 0, 0);
    if (ranked.empty()) return false;
    const Component best = ranked.front().component;
    model_.add_fault(best, ranked.front().loss_ratio);
    // Until now the background held this fault's losses too, and that lowered its fitted ratio.
    model_.fit_background();
    model_.remove_fault(best);
    model_.add_fault(best, model_.fit_fault(best).loss_ratio);
    if (model_.fit_background() - without + log_prior(best) > penalty_) {
      order_.push_back(best);
      return true;
    }
    model_.remove_fault(best);
    model_.fit_background();
    return false;
  }

  void grow() {
    while (order_.size() < options_.most_faults && try_to_add(std::nullopt)) {
    }
  }

  void reconsider(const Component& component) {
    if (model_.faults().size() == 1 && order_.empty()) {
      order_.push_back(component);
      return;
    }
    model_.remove_fault(component);
    try_to_add(component);
  }

  static Fault weigh(const std::vector<Scored>& ranked) {
    double total = 0;
    for (const Scored& it : ranked) total += std::exp(it.score - ranked.front().score);
    Fault fault;
    for (const Scored& it : ranked) {
      fault.candidates.push_back(
          {it.component, it.loss_ratio, std::exp(it.score - ranked.front().score) / total});
    }
    return fault;
  }

  const LocalizerOptions& options_;
  double penalty_;
  LossModel model_;
  std::vector<Component> order_;  // the model's faults, as they were added
};

}  // namespace

std::vector<Fault> localize(const Topology& topology, std::span<const Observation> observations,
                            const LocalizerOptions& options) {
  return Search(topology, observations, options).run();
}

}  // namespace fabricscope::analyzer
