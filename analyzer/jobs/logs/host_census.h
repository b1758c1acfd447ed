#pragma once

#include <algorithm>
#include <map>
#include <set>
#include <string>
#include <vector>

namespace fabricscope::jobs {

// Counts the sets of hosts that ran together, to tell whether they can be judged among themselves.
class HostCensus {
 public:
  void add(const std::vector<std::string>& hosts) {
    const auto [set, is_new] = sets_.insert(hosts);
    if (!is_new) return;
    for (const std::string& host : *set) busiest_ = std::max(busiest_, ++sets_with_[host]);
  }

  size_t sets() const { return sets_.size(); }

  // The pairs of four hosts are the fewest of which one bad host leaves half good.
  bool stands_alone() const {
    constexpr size_t kLeastSets = 6;
    return sets() >= kLeastSets && 2 * busiest_ <= sets();
  }

 private:
  std::set<std::vector<std::string>> sets_;
  std::map<std::string, size_t> sets_with_;
  size_t busiest_ = 0;
};

}  // namespace fabricscope::jobs
