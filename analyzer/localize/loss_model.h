#pragma once

#include <map>
#include <span>
#include <unordered_map>
#include <vector>

#include "analyzer/localize/component.h"

namespace fabricscope::analyzer {

// Packets that took one path, of those in `paths`.
struct Observation {
  const PathSet* paths = nullptr;
  double sent = 0;
  double lost = 0;
};

struct ModelOptions {
  // The chance that a flow does something that no fault explains: a stale path, a bad hash bucket,
  // a burst. It caps what one flow can prove at about 10 nats, so one alone never convicts.
  double outlier_probability = 1e-3;
  // Per link. Loss above the upper bound is not background, however widespread.
  double least_background = 1e-7;
  double most_background = 2e-3;
};

// The likelihood of the observations, given a set of faulty components, each with its own loss
// ratio, and one background ratio for every link. Likelihoods are natural logarithms (nats).
class LossModel {
 public:
  struct Fit {
    double loss_ratio = 0;
    double gain = 0;
  };

  LossModel(const Topology& topology, std::span<const Observation> observations,
            ModelOptions options);

  void add_fault(const Component& component, double loss_ratio);
  void remove_fault(const Component& component);
  const std::map<Component, double>& faults() const { return faults_; }

  // Sets the background to its likeliest value, and returns the likelihood there.
  double fit_background();
  double background() const { return background_; }

  // The likeliest loss ratio for one more fault, and the likelihood that it would add.
  Fit fit_fault(const Component& component) const;
  // Every component on a lossy path, with a limit that `fit_fault` cannot exceed for it. With
  // `near`, only the paths through that component count as lossy.
  std::map<Component, double> gain_limits(std::optional<Component> near = std::nullopt) const;

 private:
  struct Hit {
    double share;
    double loss_ratio;
    Component component;
  };
  struct Row {
    Observation seen;
    double as_outlier;  // the likelihood if any ratio is as likely as any other, prior included
    std::vector<Hit> hits;
  };

  static double likelihood(const Row& row, double background, const Hit* extra = nullptr);
  std::vector<std::pair<const Row*, double>> rows_through(const Component& component) const;

  const Topology& topology_;
  ModelOptions options_;
  std::vector<Row> rows_;
  std::unordered_map<LinkId, std::vector<uint32_t>> rows_by_link_;
  std::map<Component, double> faults_;
  double crossings_ = 0;  // packets times links
  double background_;
};

}  // namespace fabricscope::analyzer
