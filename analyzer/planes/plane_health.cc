#include "analyzer/planes/plane_health.h"

#include <algorithm>
#include <cmath>
#include <cstring>
#include <set>

#include "common/base/text.h"

namespace fabricscope::analyzer {
namespace {

// A dead cable must not round away, even among a plane's 131,072.
double in_millionths(double share) { return std::floor(share * 1e6 + 1e-6) / 1e6; }

void count_cable(CableState state, api::CableCount& count) {
  count.set_all(count.all() + 1);
  if (state == CableState::kDenied) count.set_denied(count.denied() + 1);
  if (state == CableState::kUnknown) count.set_unprobed(count.unprobed() + 1);
}

const char* state_of_plane(const api::PlaneHealth& plane) {
  if (plane.capacity_left() == 0) return "down";
  if (plane.nic_links().denied() + plane.uplinks().denied() > 0) return "degraded";
  return plane.nic_links().unprobed() == plane.nic_links().all() ? "unknown" : "healthy";
}

class PlaneSurvey {
 public:
  explicit PlaneSurvey(const Evidence& evidence)
      : topology_(evidence.topology()), loops_(evidence.loops()), planes_(loops_.planes()) {}

  api::PlaneHealth look_at_plane(uint32_t number) {
    api::PlaneHealth plane;
    plane.set_plane(number);
    plane.set_leaves(static_cast<uint32_t>(planes_.leaves(number).size()));
    plane.set_spines(static_cast<uint32_t>(planes_.spines(number).size()));
    api::CableCount& nics = *plane.mutable_nic_links();
    api::CableCount& uplinks = *plane.mutable_uplinks();
    double capacity = 0;
    for (const DeviceId leaf : planes_.leaves(number)) {
      const auto before = std::tuple(nics.all() - nics.denied(), uplinks.all(), uplinks.denied());
      for (const PortId port : topology_.device(leaf).ports) {
        const CableState state = state_of_cable(loops_, port);
        const bool is_nic = topology_.is_nic(far_end(port));
        count_cable(state, is_nic ? nics : uplinks);
        if (is_nic && state != CableState::kGood) hurt_.insert(topology_.owner(far_end(port)));
      }
      const double own = uplinks.all() - std::get<1>(before);
      const double left = own == 0 ? 1 : 1 - (uplinks.denied() - std::get<2>(before)) / own;
      capacity += left * (nics.all() - nics.denied() - std::get<0>(before));
      if (left == 1) continue;
      shares_left_[leaf] = left;
      if (plane.has_worst_leaf() && left >= plane.worst_leaf_capacity_left()) continue;
      plane.set_worst_leaf(topology_.device(leaf).name);
      plane.set_worst_leaf_capacity_left(in_millionths(left));
    }
    plane.set_capacity_left(in_millionths(capacity / std::max(nics.all(), 1U)));
    plane.set_state(state_of_plane(plane));
    return plane;
  }

  // These two require that every plane has been looked at.
  const std::set<DeviceId>& hurt_hosts() const { return hurt_; }

  std::vector<api::NicHealth> nics_of(DeviceId host) const {
    std::vector<PortId> ports = topology_.device(host).ports;
    std::erase_if(ports, [&](PortId it) { return topology_.is_nic(far_end(it)); });
    std::ranges::sort(ports, [&](PortId a, PortId b) {
      return ::strverscmp(topology_.port(a).name.c_str(), topology_.port(b).name.c_str()) < 0;
    });
    std::vector<api::NicHealth> nics;
    std::vector<size_t> taken(planes_.count());
    for (const PortId port : ports) {
      const size_t number = taken[planes_.of_cable(port)]++;
      nics.resize(std::max(nics.size(), number + 1));
      nics[number].set_host(topology_.device(host).name);
      nics[number].set_nic(static_cast<uint32_t>(number));
      *nics[number].add_ports() = describe_port(port);
    }
    for (api::NicHealth& nic : nics) {
      double sum = 0;
      for (const api::NicHealth::Port& it : nic.ports()) sum += it.capacity_left();
      nic.set_capacity_left(in_millionths(sum / nic.ports_size()));
    }
    return nics;
  }

 private:
  api::NicHealth::Port describe_port(PortId nic) const {
    api::NicHealth::Port port;
    const CableState state = state_of_cable(loops_, nic);
    const auto leaf = shares_left_.find(topology_.owner(far_end(nic)));
    port.set_name(topology_.port(nic).name);
    port.set_plane(planes_.of_cable(nic));
    port.set_state(name_of(state));
    if (state != CableState::kDenied)
      port.set_capacity_left(leaf == shares_left_.end() ? 1 : in_millionths(leaf->second));
    if (const auto problem = loops_.problems().find(nic); problem != loops_.problems().end())
      port.set_problem(printable(problem->second));
    return port;
  }

  const Topology& topology_;
  const LoopTable& loops_;
  const Planes& planes_;
  std::map<DeviceId, double> shares_left_;  // of the leaves that have lost uplinks
  std::set<DeviceId> hurt_;
};

}  // namespace

CableState state_of_cable(const LoopTable& loops, PortId end) {
  if (loops.is_denied(end)) return CableState::kDenied;
  return loops.is_probed(end) ? CableState::kGood : CableState::kUnknown;
}

const char* name_of(CableState state) {
  return std::array{"good", "unknown", "denied"}.at(index(state));
}

api::Planes describe_planes(const Evidence& evidence, std::span<const DeviceId> hosts,
                            size_t most_nics) {
  PlaneSurvey survey(evidence);
  api::Planes view;
  for (uint32_t plane = 0; plane < evidence.loops().planes().count(); ++plane)
    *view.add_planes() = survey.look_at_plane(plane);
  if (most_nics == 0) return view;
  const std::vector<DeviceId> hurt(survey.hurt_hosts().begin(), survey.hurt_hosts().end());
  std::vector<api::NicHealth> nics;
  size_t found = 0;
  const auto keep_the_worst = [&] {
    std::ranges::stable_sort(nics, {}, &api::NicHealth::capacity_left);
    nics.resize(std::min(nics.size(), most_nics));
  };
  for (const DeviceId host : hosts.empty() ? hurt : hosts) {
    for (api::NicHealth& it : survey.nics_of(host)) {
      const auto is_good = [](const auto& port) {
        return port.state() == name_of(CableState::kGood);
      };
      if (hosts.empty() && std::ranges::all_of(it.ports(), is_good)) continue;
      ++found;
      nics.push_back(std::move(it));
    }
    if (nics.size() > 2 * most_nics) keep_the_worst();
  }
  keep_the_worst();
  view.set_nics_left_out(static_cast<uint32_t>(found - nics.size()));
  for (api::NicHealth& it : nics) *view.add_nics() = std::move(it);
  return view;
}

}  // namespace fabricscope::analyzer
