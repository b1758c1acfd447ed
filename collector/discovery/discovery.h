#pragma once

#include <deque>
#include <memory>

#include "collector/discovery/nic_book.h"
#include "collector/discovery/scouts.h"
#include "collector/discovery/survey_book.h"
#include "collector/discovery/trace_graph.h"
#include "common/fabric/topology.h"

namespace fabricscope::collector {

struct DiscoveryOptions {
  // News comes in flurries. It is taken in once it pauses, or has waited this long.
  Duration pause = 2s;
  Duration longest_wait = 10s;
  // Without news the evidence still grows. Each look that finds no change doubles the gap.
  Duration first_gap = 4s;
  Duration last_gap = 5min;
  // A change stops the collector and the analyzer for a time that grows with the fabric.
  Duration gap_per_link = 250us;
  // What is no longer seen stays this long, so that a dead link or host can be diagnosed.
  Duration remember_for = 24h;
  Duration forget_every = 1h;
};

// The topology file, if there is one, and all that has been seen of the fabric. From these it draws
// the topology to work with. It outlives each of those, and so keeps everything by name.
class Discovery {
 public:
  // With no file, `plan` is empty and marked as discovered.
  explicit Discovery(Topology plan, const stored::Sightings& sightings = {}, uint64_t seed = 0,
                     DiscoveryOptions options = {});

  // Good until the next is set.
  const Topology& plan() const { return *plan_; }
  void set_plan(Topology plan);
  // And not only those that the file cannot explain.
  bool wants_every_trace() const { return lacks_addresses_; }

  void on_registration(Time now, const std::string& host, const wire::Registration& registration);
  void on_survey(Time now, const wire::Survey& survey);
  void on_counters(Time now, const std::string& switch_name);
  void on_trace(Time now, const std::string& src, const std::string& dst, const wire::Trace& trace);
  // `round_trip_ns` is 0 where there is none.
  void on_delivery(Time now, const std::string& src, const std::string& dst,
                   uint32_t round_trip_ns);
  // From now on the NIC is in the topology.
  void place(Time now, const std::string& nic);

  // Call every second.
  void review_scouts(Time now);
  Scouts& scouts() { return scouts_; }
  const Scouts& scouts() const { return scouts_; }

  Topology draw();
  // Most often what is drawn is the file's, and a large one is too large to keep twice.
  std::shared_ptr<const Topology> share(Topology drawn) const;
  // Of the last that was drawn: by cable, whether LLDP or InfiniBand discovery agrees with the
  // file. That is no part of the topology, since each new version restarts the evidence of probes.
  const std::vector<bool>& confirmed() const { return confirmed_; }
  uint64_t drawn_version() const { return versions_.empty() ? 0 : versions_.front(); }
  // Call every second. Returns a topology when it is time for one other than the last drawn.
  std::optional<Topology> review(Time now);
  stored::Sightings sightings() const;

 private:
  void on_news(Time now);
  void note_distance(Time now, const std::string& src, const std::string& dst,
                     NicBook::Distance distance);
  stored::Sightings sightings_since(Stamp oldest) const;
  void forget(Time now);
  Topology known_devices() const;

  std::shared_ptr<const Topology> plan_;
  bool lacks_addresses_ = true;
  DiscoveryOptions options_;
  NicBook nics_;
  SurveyBook surveys_;
  TraceGraph traces_;
  Scouts scouts_;

  std::deque<uint64_t> versions_;  // the last few drawn, newest first
  std::vector<bool> confirmed_;
  // These three are since the last drawing.
  std::optional<Time> first_news_at_;
  Time last_news_at_;
  bool has_evidence_ = false;
  Time drawn_at_;
  Duration least_gap_{};
  Duration gap_;
  std::optional<Time> forgot_at_;
};

}  // namespace fabricscope::collector
