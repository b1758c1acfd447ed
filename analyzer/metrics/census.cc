#include "analyzer/metrics/census.h"

#include "analyzer/metrics/incident_series.h"
#include "analyzer/metrics/link_series.h"

namespace fabricscope::analyzer {
namespace {

void describe_sources(const Evidence& evidence, const CounterSources& sources, Gauges& gauges) {
  api::Status status;
  sources.write_to(evidence, status);
  gauges.add("ports_counted", "Ports of the topology whose counters are current.",
             status.ports_counted());
  std::map<std::string, double> states{
      {"ok", 0}, {"partial", 0}, {"failing", 0}, {"stale", 0}, {"waiting", 0}};
  for (const api::CounterSource& it : status.counter_sources()) ++states[it.state()];
  for (const auto& [state, count] : states) {
    gauges.add("counter_sources", "Polled switches, and NICs that cannot be read in full.", count,
               {{"state", state}});
  }
}

// Each may bring two links or devices.
Selection select_with_suspects(const Engine& engine, size_t most) {
  Selection selection{most, {}};
  const std::vector<api::Incident> open = engine.tracker().open();
  for (const api::Incident* incident : gravest_incidents(open, most / 2)) {
    if (const auto suspect = first_suspect_of(engine.evidence().topology(), *incident))
      selection.suspects.push_back(*suspect);
  }
  return selection;
}

}  // namespace

Census::Census(const Evidence& evidence, const SeriesLimits& limits)
    : limits_(limits),
      edition_(Edition::of(evidence)),
      tallies_(evidence.topology()),
      leaves_(evidence.topology(), limits) {}

size_t Census::work_of(const Evidence& evidence) {
  return evidence.legs().count() / 2 + evidence.topology().link_count();
}

void Census::advance(const Evidence& evidence, size_t work) {
  const Topology& topology = evidence.topology();
  const FlowTable& flows = evidence.flows();
  for (size_t done = 0; done < work && !has_seen_all(); ++next_device_) {
    const DeviceId device{next_device_};
    flows.each_flow_of(device, [&](FlowSlot slot, const HostProbes::Current& current) {
      const FlowSample sample(evidence, slot, current);
      tallies_.add_flow(flows.legs(), slot, sample);
      tallies_.host_delay_s[index(device)].add(sample.host_delay_s);
      leaves_.add_flow(topology, flows.flow(slot), sample);
      ++done;
    });
    for (const PortId port : topology.device(device).ports) tallies_.add_port(evidence, port);
    sources_.add_device(evidence, device);
    done += topology.device(device).ports.size();
  }
}

bool Census::conclude_further(const Engine& engine) {
  const Topology& topology = engine.evidence().topology();
  const Selection selection = select_with_suspects(engine, limits_.worst);
  switch (steps_concluded_++) {
    case 0:
      gauges_.add("links_covered", "Directed links that probes are known to cross.",
                  static_cast<double>(std::ranges::count_if(
                      tallies_.probes, [](const ProbeMeans& it) { return it.loss.count > 0; })));
      describe_sources(engine.evidence(), sources_, gauges_);
      return false;
    case 1:
      describe_worst_links(topology, tallies_, selection, gauges_);
      return false;
    case 2:
      describe_tiers(topology, tallies_, selection, gauges_);
      return false;
    default:
      leaves_.describe(topology, describe_worst_devices(topology, tallies_, selection, gauges_),
                       gauges_);
      return true;
  }
}

}  // namespace fabricscope::analyzer
