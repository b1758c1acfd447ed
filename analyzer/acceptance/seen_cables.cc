#include "analyzer/acceptance/seen_cables.h"

namespace fabricscope::acceptance {

bool SeenCables::is_confirmed(PortId port) const {
  const auto cable = static_cast<int>(number(port) / 2);
  return cable < confirmed_.confirmed_size() && confirmed_.confirmed(cable) &&
         confirmed_.topology() == topology_version_text(version_);
}

void SeenCables::add(const analyzer::Evidence& evidence, const wire::Record& record) {
  if (record.has_topology() && record.topology().version() != version_) {
    version_ = record.topology().version();
    traced_.assign(2 * static_cast<size_t>(record.topology().cables_size()), false);
  }
  if (!record.has_path() || version_ != evidence.topology_version()) return;
  const wire::PathRecord& path = record.path();
  const auto slot = evidence.flows().find(FlowId{path.flow()});
  if (!slot) return;
  const Topology& topology = evidence.topology();
  const PortId sender = evidence.flows().flow(*slot).senders[path.reverse() ? 1 : 0];
  std::optional<DeviceId> before;
  for (int hop = 0; hop < path.hops_size(); ++hop) {
    const PortId port{static_cast<uint32_t>(path.hops(hop))};
    const bool answered = number(port) < topology.link_count();
    const bool is_plain = answered && !is_vague(path.vague_hops(), hop);
    if (is_plain && hop == 0) {
      traced_[index(sender)] = traced_[index(far_end(sender))] = port == far_end(sender);
    } else if (answered && before && !topology.is_nic(port) && !topology.is_nic(far_end(port))) {
      traced_[index(port)] = is_plain && before == topology.owner(far_end(port));
    }
    before = answered ? std::optional(topology.owner(port)) : std::nullopt;
  }
}

}  // namespace fabricscope::acceptance
