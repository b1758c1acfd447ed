#include "analyzer/jobs/logs/host_blame.h"

#include <algorithm>
#include <cmath>
#include <cstdint>
#include <optional>
#include <set>

#include "analyzer/jobs/logs/disjoint_sets.h"
#include "analyzer/jobs/logs/host_census.h"

namespace fabricscope::jobs {
namespace host_blame {
namespace {

struct Set {
  std::vector<size_t> hosts;  // ascending
  bool bad = false;
};

// The sets of several hosts that no culprit so far is in.
struct Table {
  std::vector<Set> sets;
  std::vector<HostTally> hosts;
  size_t bad = 0;

  void count() {
    bad = 0;
    for (HostTally& it : hosts) it.sets = it.bad = 0;
    for (const Set& set : sets) {
      bad += set.bad ? 1 : 0;
      for (const size_t host : set.hosts) {
        ++hosts[host].sets;
        hosts[host].bad += set.bad ? 1 : 0;
      }
    }
  }

  void remove(size_t host) {
    std::erase_if(sets, [host](const Set& it) { return holds(it, host); });
    count();
  }

  static bool holds(const Set& set, size_t host) {
    return std::binary_search(set.hosts.begin(), set.hosts.end(), host);
  }
};

double log_choose(size_t n, size_t k) {
  const auto log_factorial = [](size_t x) {
    int sign = 0;
    return lgamma_r(static_cast<double>(x) + 1, &sign);
  };
  return log_factorial(n) - log_factorial(k) - log_factorial(n - k);
}

// That so many of a host's sets are bad by luck: Fisher's exact test, one-sided.
double chance(const Table& table, const HostTally& host) {
  const size_t all = table.sets.size();
  if (host.bad * all <= table.bad * host.sets) return 1;
  double sum = 0;
  for (size_t bad = host.bad; bad <= std::min(host.sets, table.bad); ++bad) {
    sum += std::exp(log_choose(table.bad, bad) + log_choose(all - table.bad, host.sets - bad) -
                    log_choose(all, host.sets));
  }
  return sum;
}

// Whether another host is in every bad set of this one, and has done no better.
bool has_twin(const Table& table, size_t host) {
  std::vector<size_t> shared(table.hosts.size());
  for (const Set& set : table.sets) {
    if (!set.bad || !Table::holds(set, host)) continue;
    for (const size_t other : set.hosts) ++shared[other];
  }
  const HostTally& it = table.hosts[host];
  for (size_t other = 0; other < shared.size(); ++other) {
    if (other != host && shared[other] == it.bad && table.hosts[other].sets <= it.sets) return true;
  }
  return false;
}

std::optional<size_t> beyond_chance(const Table& table, const HostBlameOptions& options) {
  std::optional<size_t> best;
  double least = options.false_alarm / static_cast<double>(std::max<size_t>(table.hosts.size(), 1));
  for (size_t host = 0; host < table.hosts.size(); ++host) {
    // One bad set is a path, however many good ones there are.
    const double its = table.hosts[host].bad < 2 ? 1 : chance(table, table.hosts[host]);
    if (its >= least) continue;
    least = its;
    best = host;
  }
  if (best && has_twin(table, *best)) return std::nullopt;
  return best;
}

// For too few sets for statistics: hosts that were never in a good set, and twice in a bad one with
// none but hosts that were.
std::vector<size_t> by_elimination(const Table& table, const HostBlameOptions& options) {
  const auto never_good = [&table](size_t it) {
    return table.hosts[it].bad == table.hosts[it].sets;
  };
  std::vector<size_t> alone(table.hosts.size());
  for (const Set& set : table.sets) {
    if (std::count_if(set.hosts.begin(), set.hosts.end(), never_good) != 1) continue;
    ++alone[*std::find_if(set.hosts.begin(), set.hosts.end(), never_good)];
  }
  const auto guilty = [&alone](size_t it) { return alone[it] >= 2; };
  const auto explained = std::count_if(table.sets.begin(), table.sets.end(), [&](const Set& it) {
    return std::any_of(it.hosts.begin(), it.hosts.end(), guilty);
  });
  std::vector<size_t> hosts;
  if (static_cast<double>(explained) < options.least_explained * static_cast<double>(table.bad)) {
    return hosts;
  }
  for (size_t host = 0; host < alone.size() && hosts.size() < options.most_hosts; ++host) {
    if (guilty(host)) hosts.push_back(host);
  }
  return hosts;
}

// A host that ran alone has nothing to share the blame with, unless most such hosts did as badly.
std::vector<HostTally> bad_alone(const HostSets& sets) {
  std::vector<HostTally> found;
  size_t good = 0;
  for (const auto& [hosts, it] : sets) {
    if (hosts.size() != 1) continue;
    good += it.bad == 0 ? 1 : 0;
    if (it.bad >= 2 || 2 * it.bad >= it.runs) found.push_back({hosts.front(), 1, 1});
  }
  if (found.size() >= good) found.clear();
  return found;
}

Table table_of(const HostSets& sets, const std::vector<HostTally>& culprits) {
  std::set<std::string> blamed;
  for (const HostTally& it : culprits) blamed.insert(it.host);
  const auto is_blamed = [&blamed](const std::string& it) { return blamed.contains(it); };
  Table table;
  std::map<std::string, size_t> numbers;
  for (const auto& [hosts, runs] : sets) {
    if (hosts.size() < 2 || std::any_of(hosts.begin(), hosts.end(), is_blamed)) continue;
    Set& set = table.sets.emplace_back();
    set.bad = runs.bad > 0;
    for (const std::string& host : hosts) {
      const auto [place, is_new] = numbers.try_emplace(host, numbers.size());
      if (is_new) table.hosts.push_back({host, 0, 0});
      set.hosts.push_back(place->second);
    }
    std::sort(set.hosts.begin(), set.hosts.end());
  }
  table.count();
  return table;
}

HostBlame blame_among(const HostSets& sets, const HostBlameOptions& options) {
  HostBlame blame{bad_alone(sets), {}};
  Table table = table_of(sets, blame.culprits);
  const auto convict = [&](size_t host) {
    blame.culprits.push_back(table.hosts[host]);
    table.remove(host);
  };
  while (blame.culprits.size() < options.most_hosts) {
    const std::optional<size_t> host = beyond_chance(table, options);
    if (!host) break;
    convict(*host);
  }
  for (const size_t host : by_elimination(table, options)) convict(host);
  blame.others = std::move(table.hosts);
  std::erase_if(blame.others, [](const HostTally& it) { return it.bad == 0; });
  return blame;
}

std::map<size_t, HostSets> clusters_of(const HostSets& sets) {
  DisjointSets<std::string_view> linked;
  for (const auto& set : sets) linked.add(set.first);
  std::map<size_t, HostSets> clusters;
  size_t number = 0;
  for (const auto& set : sets) clusters[linked.root(number++)].insert(set);
  return clusters;
}

}  // namespace
}  // namespace host_blame

HostBlame blame_hosts(const HostSets& sets, const HostBlameOptions& options) {
  HostBlame blame;
  std::set<std::string> judged;
  const auto judge = [&](const HostSets& among) {
    const HostBlame found = host_blame::blame_among(among, options);
    const auto is_new = [&judged](const HostTally& it) { return !judged.contains(it.host); };
    std::copy_if(found.culprits.begin(), found.culprits.end(), std::back_inserter(blame.culprits),
                 is_new);
    std::copy_if(found.others.begin(), found.others.end(), std::back_inserter(blame.others),
                 is_new);
    for (const auto& set : among) judged.insert(set.first.begin(), set.first.end());
  };
  HostSets rest;
  HostCensus rest_census;
  for (const auto& [number, cluster] : host_blame::clusters_of(sets)) {
    HostCensus census;
    for (const auto& set : cluster) census.add(set.first);
    if (census.stands_alone()) {
      judge(cluster);
      continue;
    }
    rest.insert(cluster.begin(), cluster.end());
    for (const auto& set : cluster) rest_census.add(set.first);
  }
  if (!rest.empty()) judge(rest_census.stands_alone() ? rest : sets);
  std::stable_sort(blame.others.begin(), blame.others.end(),
                   [](const auto& a, const auto& b) { return a.bad * b.sets > b.bad * a.sets; });
  return blame;
}

}  // namespace fabricscope::jobs
