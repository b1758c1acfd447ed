#pragma once

#include <vector>

#include "analyzer/localize/component.h"
#include "common/daemon/metrics.h"

namespace fabricscope::analyzer {

// Series that are worked out once, and stated to many scrapes. They hold names, and no ids.
class Gauges {
 public:
  // NaN stands for what is not known, and adds nothing.
  void add(const char* name, const char* help, double value, Scrape::Labels labels = {});
  void describe(Scrape& scrape) const;

 private:
  struct Gauge {
    const char* name;
    const char* help;
    double value;
    Scrape::Labels labels;
  };

  std::vector<Gauge> gauges_;
};

// Adds the labels by which dashboards lead to a component, as far as it has them: `switch`, `port`,
// `far_switch`, `far_port` and `host`.
void add_place(const Topology& topology, Component component, Scrape::Labels& labels);

// The positions of the `most` greatest values that are not NaN. Of equals the first are taken, so
// a quiet fabric keeps its series from one scrape to the next.
std::vector<uint32_t> greatest_of(std::span<const float> values, size_t most);

}  // namespace fabricscope::analyzer
