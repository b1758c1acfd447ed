#include "analyzer/metrics/link_series.h"

#include <map>
#include <set>

#include "common/fabric/tiers.h"

namespace fabricscope::analyzer {
namespace {

constexpr float kFullLoad = 0.9F;
// No fabric has more. A chain of switches would otherwise have series for each.
constexpr uint32_t kTopTier = 5;

// Values are by link, or by device.
class Ranker {
 public:
  Ranker(const Topology& topology, const Selection& selection, bool of_devices, Gauges& gauges)
      : topology_(topology), most_(selection.most), of_devices_(of_devices), gauges_(gauges) {
    for (const Component& it : selection.suspects) {
      if (it.is_device()) {
        if (of_devices) suspected_.insert(it.id);
        continue;
      }
      for (const PortId end : {PortId{it.id}, far_end(PortId{it.id})})
        suspected_.insert(of_devices ? number(topology.owner(end)) : number(link_from(end)));
    }
  }

  void add(const char* name, const char* help, std::span<const float> values) {
    std::set<uint32_t> chosen = suspected_;
    for (const uint32_t id : greatest_of(values, most_)) chosen.insert(id);
    for (const uint32_t id : chosen) {
      Scrape::Labels labels;
      if (!of_devices_) labels.add("link", topology_.link_name(LinkId{id}));
      add_place(
          topology_,
          of_devices_ ? Component::device(topology_, DeviceId{id}) : Component::link(LinkId{id}),
          labels);
      gauges_.add(name, help, values[id], std::move(labels));
    }
  }

 private:
  const Topology& topology_;
  size_t most_;
  bool of_devices_;
  Gauges& gauges_;
  std::set<uint32_t> suspected_;
};

std::vector<float> means_of(std::span<const ProbeMeans> all, Mean ProbeMeans::*mean) {
  std::vector<float> values;
  values.reserve(all.size());
  for (const ProbeMeans& it : all) values.push_back((it.*mean).value());
  return values;
}

// The links from one tier to another.
struct TierTotals {
  Mean load;
  float peak_load = kNotKnown;
  float full = kNotKnown;
  float bytes = kNotKnown;
  float errors = kNotKnown;
  float discards = kNotKnown;
  float pauses = kNotKnown;
  float marks = kNotKnown;

  void add(const LinkTallies& tallies, size_t link) {
    if (const float its = tallies.load[link]; !std::isnan(its)) {
      load.add(its);
      peak_load = std::fmax(peak_load, its);
      add_known(full, its >= kFullLoad ? 1 : 0);
    }
    add_known(bytes, tallies.bytes[link]);
    add_known(errors, tallies.errors[link]);
    add_known(discards, tallies.discards[link]);
    add_known(pauses, tallies.pauses[link]);
    add_known(marks, tallies.marks[link]);
  }

  void describe(const Scrape::Labels& labels, Gauges& gauges) const {
    const auto add = [&](const char* name, const char* help, float value) {
      gauges.add(name, help, value, labels);
    };
    add("tier_load_ratio", "The mean load of the links from one tier to another.", load.value());
    add("tier_peak_load_ratio", "The load of the busiest of them.", peak_load);
    add("tier_links_full", "Those of them that carry 90% of their speed or more.", full);
    add("tier_bytes_per_second", "What they carry.", bytes);
    add("tier_errors_per_second", "The frames that they deliver damaged.", errors);
    add("tier_discards_per_second", "The packets dropped at their ends.", discards);
    add("tier_pauses_per_second", "The pause frames that hold them back.", pauses);
    add("tier_ecn_marks_per_second", "The packets marked on their way into them.", marks);
  }
};

float uplink_spread(const Topology& topology, const Tiers& tiers, const LinkTallies& tallies,
                    DeviceId device) {
  float least = kNotKnown;
  float most = kNotKnown;
  int counted = 0;
  for (const PortId port : topology.device(device).ports) {
    const float load = tallies.load[index(link_from(port))];
    if (std::isnan(load) || tiers.of(topology.owner(far_end(port))) <= tiers.of(device)) continue;
    least = std::fmin(least, load);
    most = std::fmax(most, load);
    ++counted;
  }
  return counted >= 2 ? most - least : kNotKnown;
}

}  // namespace

void describe_worst_links(const Topology& topology, const LinkTallies& tallies,
                          const Selection& selection, Gauges& gauges) {
  Ranker ranker(topology, selection, false, gauges);
  ranker.add("worst_link_loss_ratio", "Mean loss of the flows across a link, wherever they lose.",
             means_of(tallies.probes, &ProbeMeans::loss));
  ranker.add("worst_link_added_delay_seconds",
             "How far the round trips of the flows across a link are above their baselines.",
             means_of(tallies.probes, &ProbeMeans::added_delay_s));
  ranker.add("worst_link_load_ratio", "What a link carries, over its speed.", tallies.load);
  ranker.add("worst_link_errors_per_second", "Frames that a link delivers damaged.",
             tallies.errors);
  ranker.add("worst_link_discards_per_second", "Packets dropped at either end of a link.",
             tallies.discards);
  ranker.add("worst_link_pauses_per_second", "Pause frames that hold a link back.", tallies.pauses);
  ranker.add("worst_link_ecn_marks_per_second", "Packets marked on their way into a link.",
             tallies.marks);
}

std::vector<float> describe_worst_devices(const Topology& topology, const LinkTallies& tallies,
                                          const Selection& selection, Gauges& gauges) {
  std::vector<ProbeMeans> probes(topology.devices().size());
  for (uint32_t id = 0; id < topology.link_count(); ++id) {
    probes[index(topology.from_device(LinkId{id}))] += tallies.probes[id];
    probes[index(topology.to_device(LinkId{id}))] += tallies.probes[id];
  }
  const auto only = [&](bool hosts, std::vector<float> values) {
    for (size_t id = 0; id < values.size(); ++id) {
      if (topology.devices()[id].is_host != hosts) values[id] = kNotKnown;
    }
    return values;
  };
  std::vector<float> loss = means_of(probes, &ProbeMeans::loss);
  const std::vector<float> added = means_of(probes, &ProbeMeans::added_delay_s);
  std::vector<float> host_delays;
  host_delays.reserve(probes.size());
  for (const Mean& it : tallies.host_delay_s) host_delays.push_back(it.value());

  Ranker ranker(topology, selection, true, gauges);
  ranker.add("worst_switch_loss_ratio", "Mean loss of the flows through a switch.",
             only(false, loss));
  ranker.add("worst_switch_added_delay_seconds",
             "How far the round trips of the flows through a switch are above their baselines.",
             only(false, added));
  ranker.add("worst_host_loss_ratio", "Mean loss of the flows from and to a host.",
             only(true, loss));
  ranker.add("worst_host_added_delay_seconds",
             "How far the round trips of a host's flows are above their baselines.",
             only(true, added));
  ranker.add("worst_host_delay_seconds", "What a host's probes spend in it and in its peers.",
             host_delays);
  ranker.add("worst_host_retransmits_per_second", "RDMA retransmissions of a host's NICs.",
             only(true, tallies.retransmits));
  return loss;
}

void describe_tiers(const Topology& topology, const LinkTallies& tallies,
                    const Selection& selection, Gauges& gauges) {
  const Tiers tiers(topology);
  const auto tier_of = [&](DeviceId device) { return std::min(tiers.of(device), kTopTier); };
  std::map<std::pair<uint32_t, uint32_t>, TierTotals> totals;
  for (uint32_t id = 0; id < topology.link_count(); ++id) {
    const LinkId link{id};
    totals[{tier_of(topology.from_device(link)), tier_of(topology.to_device(link))}].add(tallies,
                                                                                         id);
  }
  for (const auto& [ends, it] : totals) {
    it.describe(
        {{"from_tier", std::to_string(ends.first)}, {"to_tier", std::to_string(ends.second)}},
        gauges);
  }
  std::vector<float> spreads(topology.devices().size(), kNotKnown);
  for (uint32_t id = 0; id < spreads.size(); ++id) {
    if (!topology.devices()[id].is_host)
      spreads[id] = uplink_spread(topology, tiers, tallies, DeviceId{id});
  }
  Ranker(topology, selection, true, gauges)
      .add("worst_switch_uplink_spread_ratio",
           "The load of a switch's busiest uplink, less that of its idlest.", spreads);
}

}  // namespace fabricscope::analyzer
