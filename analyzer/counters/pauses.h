#pragma once

#include <map>

#include "analyzer/counters/link_counters.h"

namespace fabricscope::analyzer {

struct PauseOptions {
  // Shares of the time that a link is paused. Link-level pause has been seen to take 22% of a link
  // with no other sign; in a storm a link is stopped more than it runs.
  double slowed_share = 0.1;
  double stalled_share = 0.5;
  // The same where only frames are counted, and the share is the most that it can be.
  double slowed_bound = 0.5;
  double stalled_bound = 0.9;
  // Any link that is lightly used meets that bound, so it must also carry next to nothing.
  double stalled_load = 0.02;
  // A storm may come in pulses, which count once they have stopped the link for this long in all.
  Duration pulses_for = 18s;
  // A switch passes pauses on if it is itself paused for this much of the time that it pauses.
  double passed_on_share = 0.5;
  // A link is full when its load and its pauses take this much of its time. One that is full in
  // bursts needs only as much as its senders are paused, down to the second share.
  double full_share = 0.85;
  double bursty_full_share = 0.5;
};

// A link whose receiver is holding its sender back.
struct PausedLink {
  LinkId link{};
  double share = 0;       // of the time, lately
  double mean_share = 0;  // over all of `seen`
  bool measured = false;  // and not only bounded
  bool stalled = false;
  bool tripped = false;  // a PFC watchdog found its queue stuck
  std::optional<double> load;
  Interval seen;
  std::optional<uint8_t> priority;
  bool link_level = false;

  bool is_stuck() const;
};

// Finds the links that are slowed or stalled now. In a storm those are most of the fabric, so each
// is judged again only when one of its ends has news.
class PauseFinder {
 public:
  explicit PauseFinder(const PauseOptions& options) : options_(options) {}

  std::map<LinkId, PausedLink> find(const Evidence& evidence);

 private:
  struct Judged {
    std::array<Time, 2> read_at;  // of each end, unless that is too long ago
    std::optional<PausedLink> paused;
  };

  PauseOptions options_;
  uint64_t generation_ = 0;
  std::map<LinkId, Judged> judged_;
};

// Whether either end would tell of the link being paused.
bool counts_pauses(const Evidence& evidence, LinkId link);

// "leaf-0:swp1->gpu-01:eth0 is paused 93% of the time on priority 3, and runs at 4% of its speed."
std::string describe_pause(const Topology& topology, const PausedLink& paused);
// "93%", "up to 93%"
std::string paused_share(const PausedLink& paused, double share);

}  // namespace fabricscope::analyzer
