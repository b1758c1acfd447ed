#include "analyzer/api/counter_sources.h"

#include <algorithm>

#include "common/base/timestamp.h"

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
    return evidence.ports().current(port) == nullptr;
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

}  // namespace

void add_counter_sources(const Evidence& evidence, api::Status& status) {
  const Topology& topology = evidence.topology();
  const PortTable& ports = evidence.ports();
  status.set_ports_counted(static_cast<uint32_t>(
      std::count_if(ports.known().begin(), ports.known().end(),
                    [&](PortId port) { return ports.current(port) != nullptr; })));

  std::map<std::string, api::CounterSource> switches;
  for (const auto& [name, agent] : evidence.agents()) {
    for (const std::string& it : agent.registration.switches()) {
      if (agent.stopped) continue;
      const auto device = topology.find_device(it);
      const bool known = device && !topology.device(*device).is_host;
      api::CounterSource& source = switches[it];
      source.set_name(it);
      source.set_state(known ? "waiting" : "failing");
      if (!known) source.set_problem("the topology has no switch of that name");
    }
  }
  for (const auto& [device, state] : ports.switches()) {
    const Device& it = topology.device(device);
    switches[it.name] = describe_source(evidence, it.name, state, it.ports);
  }
  for (auto& [name, source] : switches) *status.add_counter_sources() = std::move(source);
  for (const auto& [nic, state] : ports.nics_with_problems()) {
    *status.add_counter_sources() = describe_source(evidence, topology.port_name(nic), state, {});
  }
}

}  // namespace fabricscope::analyzer
