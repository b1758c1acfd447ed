#pragma once

#include <map>

#include <boost/container/static_vector.hpp>

#include "analyzer/evidence/flow_table.h"

namespace fabricscope::analyzer {

// Signs that a cable has gone down, which outlast the probes that gave them. A cable goes by the
// lower of its two links.
class LinkHistory {
 public:
  // Flaps are counted over this.
  static constexpr Duration kMemory = 5min;

  struct Outage {
    Time at;
    bool by_carrier = false;  // a NIC said so; otherwise every probe was lost, both ways
  };

  void on_carrier_lost(Time at, PortId nic);
  void on_path(Time at, const Topology& topology, const Path& before, const Path& after);
  // `pace` is a flow's routine probes a second.
  void on_tick(Time now, const FlowTable& flows, std::span<const FreshLoss> losses, double pace);

  const std::map<LinkId, std::vector<Outage>>& outages() const { return outages_; }
  // Links between switches that legs have left, since when no trace has come across them.
  const std::map<LinkId, Time>& vacated() const { return vacated_; }

 private:
  struct Sighting {
    Time sent_at;
    FlowId flow;
    Direction direction;
    // With them, the link that it was lost on in an earlier outage. Routing returns a flow to a
    // link that has come back long before a trace shows it.
    boost::container::static_vector<LinkId, Path::kMostSteps + 1> links;
  };
  // Losses on one cable with no long pause between them.
  struct Spell {
    Interval interval;
    uint32_t losses = 0;
    std::vector<Sighting> sightings;  // the first few
  };

  void add_outage(LinkId cable, Outage outage);
  void judge(LinkId cable, const Spell& spell, const FlowTable& flows, double pace);

  std::map<LinkId, std::vector<Outage>> outages_;
  std::map<LinkId, Time> vacated_;
  std::vector<bool> is_vacated_;  // by link, to spare a look-up for every trace
  boost::unordered_flat_map<LinkId, Spell> spells_;
  std::map<std::pair<FlowId, Direction>, std::pair<LinkId, Time>> former_links_;
};

}  // namespace fabricscope::analyzer
