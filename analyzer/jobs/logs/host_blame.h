#pragma once

#include <map>
#include <string>
#include <vector>

namespace fabricscope::jobs {

struct HostBlameOptions {
  // The chance of blaming any host when bad sets fall at random: the customary level.
  double false_alarm = 0.05;
  // Hosts that are bad in every set need no statistics if they explain this share of the bad sets.
  // Our choice.
  double least_explained = 0.8;
  size_t most_hosts = 256;  // bounds the work
};

struct HostSetRuns {
  size_t runs = 0;
  size_t bad = 0;  // failed or slow
};

// By the hosts that ran together. A set is bad if any of its runs is, and counts once: a bad path
// fails every test of its pair, and those are not separate witnesses against either end.
using HostSets = std::map<std::vector<std::string>, HostSetRuns>;

struct HostTally {
  std::string host;
  size_t sets = 0;
  size_t bad = 0;
};

struct HostBlame {
  // Likeliest first. Each is counted without the sets of those before it.
  std::vector<HostTally> culprits;
  std::vector<HostTally> others;  // in the bad sets that are left, by their share of bad sets
};

// The hosts that best explain the bad sets, if any do. Hosts that sets link into a cluster are
// judged by its sets only, if it has enough.
HostBlame blame_hosts(const HostSets& sets, const HostBlameOptions& options = {});

}  // namespace fabricscope::jobs
