#include "analyzer/api/counter_sources.h"

#include <algorithm>

#include "common/base/timestamp.h"
#include "common/fabric/provisional.h"

namespace fabricscope::analyzer {
namespace {

api::CounterSource describe_source(const Evidence& evidence, std::string name,
                                   const SourceState& state, std::span<const PortId> ports) {
  api::CounterSource source;
  source.set_name(std::move(name));
  source.set_reader(state.reader);
  source.set_protocol(state.protocol);
  source.set_problem(state.problem);
  if (state.read_at) *source.mutable_read_at() = to_timestamp(*state.read_at);
  const auto reader = evidence.agents().find(state.reader);
  const bool reader_gone = reader == evidence.agents().end() || reader->second.stopped ||
                           !evidence.is_heard(reader->second);
  // One that fails backs off, and is heard from less often.
  if (reader_gone || (!state.failed && evidence.now() - state.heard_at > PortTable::kStaleAfter)) {
    source.set_state("stale");
    source.set_problem(reader_gone ? "its reader is not reporting"
                                   : "its reader has no news of it");
    return source;
  }
  const auto unread = std::find_if(ports.begin(), ports.end(), [&](PortId port) {
    return evidence.ports().current(port) == nullptr &&
           !has_made_up_name(evidence.topology(), port) &&
           !joins_stand_in(evidence.topology(), port);
  });
  if (state.problem.empty() && unread != ports.end()) {
    source.set_problem(fmt::format(
        "it does not tell of the topology's port '{}'{}", evidence.topology().port(*unread).name,
        state.stray_port.empty()
            ? ""
            : fmt::format("; it names its ports like '{}'", state.stray_port)));
  }
  source.set_state(state.failed ? "failing" : source.problem().empty() ? "ok" : "partial");
  return source;
}

// A switch or a subnet that has no counters in the topology, or none yet.
api::CounterSource describe_unread(const Evidence& evidence, const std::string& poller,
                                   const AgentHistory& agent, const std::string& name) {
  const Topology& topology = evidence.topology();
  const auto device = topology.find_device(name);
  const auto& subnets = agent.registration.subnets();
  const bool may_be_unplaced =
      topology.discovered() || std::find(subnets.begin(), subnets.end(), name) != subnets.end();
  const auto news = agent.unplaced_sources.find(name);
  if (!device && may_be_unplaced && news != agent.unplaced_sources.end()) {
    SourceState state = news->second;
    state.reader = poller;
    return describe_source(evidence, name, state, {});
  }
  const bool known = device ? !topology.device(*device).is_host : may_be_unplaced;
  api::CounterSource source;
  source.set_name(name);
  source.set_state(known ? "waiting" : "failing");
  if (!known) source.set_problem("the topology has no switch of that name");
  return source;
}

}  // namespace

void CounterSources::add_device(const Evidence& evidence, DeviceId device) {
  const PortTable& ports = evidence.ports();
  const Device& it = evidence.topology().device(device);
  ports_counted_ += static_cast<uint32_t>(
      std::ranges::count_if(it.ports, [&](PortId port) { return ports.current(port) != nullptr; }));
  if (const auto polled = ports.switches().find(device); polled != ports.switches().end())
    switches_[it.name] = describe_source(evidence, it.name, polled->second, it.ports);
}

void CounterSources::write_to(const Evidence& evidence, api::Status& status) const {
  status.set_ports_counted(ports_counted_);
  std::map<std::string, api::CounterSource> switches;
  for (const auto& [name, agent] : evidence.agents()) {
    if (agent.stopped) continue;
    for (const std::string& it : agent.registration.switches()) {
      if (switches_.contains(it)) continue;
      api::CounterSource source = describe_unread(evidence, name, agent, it);
      // Of the agents that could poll it, the one that does has most to say.
      if (!switches.contains(it) || (!source.reader().empty() && source.state() != "stale"))
        switches[it] = std::move(source);
    }
  }
  switches.insert(switches_.begin(), switches_.end());
  for (auto& [name, source] : switches) *status.add_counter_sources() = std::move(source);
  for (const auto& [nic, state] : evidence.ports().nics_with_problems()) {
    *status.add_counter_sources() =
        describe_source(evidence, evidence.topology().port_name(nic), state, {});
  }
}

}  // namespace fabricscope::analyzer
