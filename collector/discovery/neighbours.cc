#include "collector/discovery/neighbours.h"

#include <algorithm>
#include <set>

#include "common/fabric/naming.h"

namespace fabricscope::collector {
namespace {

// One device's word for one cable.
struct Claim {
  Plug own;
  Plug far;
  const wire::Survey::Neighbour* heard;
  Witness witness;
  bool current;  // and not only remembered
  Stamp since;
};

// The most trusted first. Two ends learn of a change at different times, so that is the newest.
std::vector<Claim> gather_claims(const SurveyBook& surveys, const PlugNames& names,
                                 const Topology& base) {
  std::vector<Claim> claims;
  for (const auto& [name, entry] : surveys.entries()) {
    const auto device = base.match_device(name);
    for (int at = 0; device && at < entry.survey().ports_size(); ++at) {
      const wire::Survey::Port& port = entry.survey().ports(at);
      if (!port.has_neighbour()) continue;
      Plug far = names.neighbour(port.neighbour());
      if (far.device == device) continue;
      claims.push_back({names.own(*device, port), std::move(far), &port.neighbour(),
                        entry.survey().infiniband() ? Witness::kInfiniband : Witness::kLldp,
                        entry.listed_s(at) == entry.seen_s(), entry.since_s(at)});
    }
  }
  std::stable_sort(claims.begin(), claims.end(), [](const Claim& a, const Claim& b) {
    return std::pair(a.current, a.since) > std::pair(b.current, b.since);
  });
  return claims;
}

bool is_spoken_for(const Draft& draft, const Plug& plug) {
  const auto port = plug.device ? draft.find_port(*plug.device, plug.port) : std::nullopt;
  return port && draft.is_settled(*port);
}

// A neighbour that has no name of the topology's is added under its own.
std::optional<DeviceId> far_device(const Claim& claim, Draft& draft) {
  const std::string& name = claim.heard->device();
  if (claim.far.device || device_name_problem(name)) return claim.far.device;
  const auto added = draft.find_device(name);
  return added ? *added : draft.add_device(name, !claim.heard->is_switch());
}

void lay_cable(const Claim& claim, DeviceId own, DeviceId far, Draft& draft) {
  const Port far_port{far, claim.far.port.empty()
                               ? draft.free_port_name(far, "to-" + draft.device(own).name)
                               : claim.far.port};
  if (is_spoken_for(draft, {far, far_port.name})) return;
  const Port own_port{own, claim.own.port};
  // A cable is written from the host, whichever end has seen it.
  const bool turned = std::pair(!draft.device(far).is_host, draft.device(far).name) <
                      std::pair(!draft.device(own).is_host, draft.device(own).name);
  draft.rewire(turned ? far_port : own_port, turned ? own_port : far_port, claim.witness);
}

class PlanChecker {
 public:
  PlanChecker(const std::vector<Claim>& claims, Draft& draft) : draft_(draft), plan_(draft.base()) {
    for (const Claim& it : claims) {
      // A host's own survey is in the file's words, whatever it tells its neighbours.
      if (it.own.planned && !plan_.is_nic(*it.own.planned))
        spelled_alike_.insert(plan_.owner(*it.own.planned));
      const auto named = plan_.match_device(it.heard->device());
      if (!named) continue;
      heard_of_.insert(*named);
      for (const std::string& name : it.heard->port_names()) {
        if (plan_.match_port(*named, name)) spelled_alike_.insert(*named);
      }
    }
  }

  void check(const Claim& claim, DeviceId own) {
    if (confirm(claim, own)) return;
    const bool own_leads = claim.own.planned.has_value();
    const std::optional<PortId> planned = own_leads ? claim.own.planned : claim.far.planned;
    if (!planned) return;
    const Plug& other = own_leads ? claim.far : claim.own;
    const DeviceId expected = plan_.owner(far_end(*planned));
    if (other.device == expected && !other.planned &&
        (other.port.empty() || !spelled_alike_.contains(expected))) {
      draft_.settle(*planned);
    } else if (other.device || heard_of_.contains(expected)) {
      if (const auto far = far_device(claim, draft_)) lay_cable(claim, own, *far, draft_);
    }
  }

 private:
  bool may_be(PortId port, const Plug& plug) const {
    return plan_.owner(port) == plug.device &&
           (plug.planned ? port == *plug.planned : !plan_.has_name(port));
  }

  // If it is a cable of the file. That may have left its ports unnamed.
  bool confirm(const Claim& claim, DeviceId own) {
    const std::vector<PortId>& ports = plan_.device(own).ports;
    const auto port = std::find_if(ports.begin(), ports.end(), [&](PortId it) {
      return !draft_.is_settled(it) && may_be(it, claim.own) && may_be(far_end(it), claim.far);
    });
    if (port == ports.end()) return false;
    draft_.settle(*port);
    if (claim.current) draft_.confirm(*port);
    draft_.port(*port).name = claim.own.port;
    if (!claim.far.port.empty()) draft_.port(far_end(*port)).name = claim.far.port;
    return true;
  }

  Draft& draft_;
  const Topology& plan_;
  // The devices whose own name, and whose names for their ports, are known to be the file's.
  std::set<DeviceId> heard_of_;
  std::set<DeviceId> spelled_alike_;
};

class FabricFinder {
 public:
  FabricFinder(const std::vector<Claim>& claims, const NicBook& nics, Draft& draft)
      : nics_(nics), draft_(draft) {
    for (const Claim& it : claims) {
      numbers_ports_as_eth_ |= it.own.device && !draft.device(*it.own.device).is_host &&
                               it.own.port != "eth0" && is_linux_eth(it.own.port);
    }
  }

  void add(const Claim& claim, DeviceId own) {
    const bool far_is_host =
        claim.far.device ? draft_.device(*claim.far.device).is_host : !claim.heard->is_switch();
    if (!is_in_fabric(claim.own, draft_.device(own).name, draft_.device(own).is_host) ||
        !is_in_fabric(
            claim.far,
            claim.far.device ? draft_.device(*claim.far.device).name : claim.heard->device(),
            far_is_host))
      return;
    if (const auto far = far_device(claim, draft_)) lay_cable(claim, own, *far, draft_);
  }

  // Two leaves that are paired share a link that routed traffic does not take while they have a
  // spine in common. It would be the shortest way between them.
  void drop_peer_links() {
    std::vector<bool> has_nic(draft_.devices().size());
    for (uint32_t id = 0; id < draft_.port_count(); ++id) {
      if (draft_.is_nic(PortId{id})) has_nic[index(draft_.neighbour(PortId{id}))] = true;
    }
    for (uint32_t id = 0; id < draft_.port_count(); id += 2) {
      const PortId port{id};
      if (!draft_.is_trunk(port) || !has_nic[index(draft_.owner(port))] ||
          !has_nic[index(draft_.neighbour(port))])
        continue;
      const std::set<DeviceId> ours = draft_.neighbours(draft_.owner(port));
      const std::set<DeviceId> theirs = draft_.neighbours(draft_.neighbour(port));
      if (std::any_of(ours.begin(), ours.end(),
                      [&](DeviceId it) { return !has_nic[index(it)] && theirs.contains(it); }))
        draft_.remove_cable(port);
    }
  }

 private:
  bool is_in_fabric(const Plug& plug, const std::string& device, bool is_host) const {
    if (is_host) {
      const auto nic = nics_.find(nic_name(device, plug.port));
      return nic && nics_.nics()[*nic].placed;
    }
    return !names_management_switch(device) && !names_management_port(plug.port, false) &&
           (plug.port != "eth0" || numbers_ports_as_eth_);
  }

  const NicBook& nics_;
  Draft& draft_;
  bool numbers_ports_as_eth_ = false;
};

template <class Visit>
void each_open_claim(const std::vector<Claim>& claims, const Draft& draft, Visit visit) {
  for (const Claim& it : claims) {
    if (it.own.device && !is_spoken_for(draft, it.own) && !is_spoken_for(draft, it.far))
      visit(it, *it.own.device);
  }
}

}  // namespace

void add_neighbours(const SurveyBook& surveys, const NicBook& nics, const PlugNames& names,
                    Draft& draft) {
  const std::vector<Claim> claims = gather_claims(surveys, names, draft.base());
  if (draft.has_file()) {
    PlanChecker checker(claims, draft);
    each_open_claim(claims, draft, [&](const Claim& it, DeviceId own) { checker.check(it, own); });
    return;
  }
  FabricFinder finder(claims, nics, draft);
  each_open_claim(claims, draft, [&](const Claim& it, DeviceId own) { finder.add(it, own); });
  const auto is_lldp = [](const Claim& it) { return it.witness == Witness::kLldp; };
  if (std::all_of(claims.begin(), claims.end(), is_lldp)) finder.drop_peer_links();
}

}  // namespace fabricscope::collector
