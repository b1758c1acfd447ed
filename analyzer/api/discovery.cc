#include "analyzer/api/discovery.h"

#include "analyzer/topology/shape.h"
#include "common/base/text.h"

namespace fabricscope::analyzer {

std::vector<PeerlessNic> find_peerless_nics(const Evidence& evidence) {
  const Topology& topology = evidence.topology();
  std::vector<PeerlessNic> nics;
  if (!topology.discovered()) return nics;
  for (const auto& [name, agent] : evidence.agents()) {
    if (agent.stopped || !evidence.is_heard(agent)) continue;
    for (const wire::Nic& nic : agent.registration.nics()) {
      if (agent.host && topology.find_port(*agent.host, nic.port())) continue;
      nics.push_back({name + ":" + printable(nic.port()), printable(nic.problem()),
                      evidence.now() - agent.nics_since >= kFindsAPeerWithin});
    }
  }
  return nics;
}

std::vector<std::string> notes_on_topology(const Evidence& evidence) {
  std::vector<std::string> notes;
  std::vector<std::string> peerless;
  for (PeerlessNic& it : find_peerless_nics(evidence)) peerless.push_back(std::move(it.name));
  if (!peerless.empty()) {
    notes.push_back(fmt::format("{} {} reached no peer yet, and so {} not in the topology.",
                                list_of(peerless), peerless.size() == 1 ? "has" : "have",
                                peerless.size() == 1 ? "is" : "are"));
  }
  const api::TopologyMakeup makeup = makeup_of(evidence.topology());
  if (makeup.groups() > 0 && makeup.named_switches() + makeup.traced_switches() == 0) {
    notes.emplace_back(
        "No switch shows, as on a rented cluster. An incident can name a NIC, a host, or the "
        "provider's fabric at a group of NICs or between two, and no switch or cable.");
  } else if (makeup.groups() > 0 || makeup.unseen_switches()) {
    notes.emplace_back(
        "Some switches answer no trace, so a fault among them is narrowed only to that part of the "
        "fabric.");
  }
  if (makeup.traced_switches() > 0) {
    notes.emplace_back(
        "Switches that are known only from traces go by their addresses, and only the cables that "
        "probes have crossed are known. Poll them or run LLDP to get the rest.");
  }
  const Duration age = evidence.now() - evidence.topology_since();
  if (evidence.topology_has_changed() && age < Evidence::kViewWindow) {
    notes.push_back(fmt::format("The topology changed {} ago, and probes are counted from then.",
                                format_duration(age)));
  }
  return notes;
}

}  // namespace fabricscope::analyzer
