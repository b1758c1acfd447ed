#include "analyzer/metrics/balance_series.h"

#include <map>

namespace fabricscope::analyzer {

Gauges balance_series(const api::Balance& balance) {
  Gauges gauges;
  std::map<std::string, double> verdicts{{"fair", 0}, {"uneven", 0}};
  for (const auto& [verdict, count] : balance.flow_verdicts()) verdicts[verdict] = count;
  for (const auto& [verdict, count] : verdicts) {
    gauges.add("balance_groups", "Groups of equal-cost links, by how they share flows.", count,
               {{"flows", verdict}});
  }
  for (const api::BalancedGroup& it : balance.groups()) {
    gauges.add("worst_group_links_out_of_use",
               "Links that are down or drained, in the least balanced groups of equal-cost links.",
               it.link_count() - it.links_in_use(),
               {{"switch", it.switch_()},
                {"towards", it.towards()},
                {"flows", it.flow_verdict()},
                {"bytes", it.byte_verdict()}});
  }
  return gauges;
}

}  // namespace fabricscope::analyzer
