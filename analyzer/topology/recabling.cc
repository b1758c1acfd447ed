#include "analyzer/topology/recabling.h"

#include <algorithm>
#include <set>
#include <unordered_map>

#include "common/base/text.h"
#include "common/fabric/provisional.h"

namespace fabricscope::analyzer {
namespace {

// Displaced cables and those that are seen in their ports take turns along a chain or a ring. The
// ends of displaced cable N have the numbers 2N and 2N+1.
class DisplacedChains {
 public:
  explicit DisplacedChains(const Topology& topology)
      : topology_(topology), done_(topology.displaced().size()) {
    ports_.reserve(2 * done_.size());
    for (size_t end = 0; end < 2 * done_.size(); ++end) {
      ports_.push_back(port_in_use(planned(end)));
      if (ports_.back()) ends_.emplace(*ports_.back(), end);
    }
  }

  std::vector<Recabling> run() && {
    std::vector<Recabling> all;
    for (size_t cable = 0; cable < done_.size(); ++cable) {
      if (done_[cable]) continue;
      Recabling it = take_chain(cable);
      // A ring of one is a cable that is where it should be.
      if (!it.seen.empty() && (!it.is_ring || it.plugs.size() > 1)) all.push_back(std::move(it));
    }
    return all;
  }

 private:
  const Port& planned(size_t end) const {
    const DisplacedCable& cable = topology_.displaced()[end / 2];
    return end % 2 == 0 ? cable.a : cable.b;
  }

  std::optional<PortId> port_in_use(const Port& port) const {
    const bool named = !port.name.empty() && !port.name.starts_with('?');
    auto found = named ? topology_.match_port(port.device, port.name) : std::nullopt;
    if (!found && port.address) {
      found = topology_.find_address(*port.address);
      if (found && (topology_.owner(*found) != port.device || topology_.shares_address(*found)))
        found.reset();
    }
    return found && !joins_stand_in(topology_, *found) ? found : std::nullopt;
  }

  std::optional<PortId> leads_to(size_t end) const {
    const std::optional<PortId>& port = ports_[end];
    return port ? std::optional(far_end(*port)) : std::nullopt;
  }

  // The displaced end that this one is now cabled to.
  std::optional<size_t> joined_to(size_t end) const {
    const auto port = leads_to(end);
    const auto found = port ? ends_.find(*port) : ends_.end();
    return found == ends_.end() ? std::nullopt : std::optional(found->second);
  }

  // The ends by which a walk from this one leaves each further cable.
  std::vector<size_t> walk_from(size_t end) {
    std::vector<size_t> exits;
    for (auto next = joined_to(end); next && !done_[*next / 2]; next = joined_to(exits.back())) {
      done_[*next / 2] = true;
      exits.push_back(*next ^ 1U);
    }
    return exits;
  }

  // The lower, the likelier it is that the other ends than these were moved.
  auto cost_of(const std::vector<size_t>& kept) const {
    size_t unseen = 0;
    size_t nics = 0;
    std::set<DeviceId> devices;
    std::set<std::string_view> racks;
    for (const size_t end : kept) {
      const DeviceId device = planned(end ^ 1U).device;
      unseen += ports_[end] ? 0 : 1;
      nics += topology_.device(device).is_host ? 1 : 0;
      devices.insert(device);
      racks.insert(topology_.device(device).location.rack);
    }
    return std::tuple(unseen, devices.size(), racks.size(), nics);
  }

  bool is_harmless(const Recabling& recabling) const {
    // The ports of a switch are all alike, and those of a host are not.
    using End = std::pair<DeviceId, std::string>;
    const auto ends_of = [&](const Port& a, const Port& b) {
      const auto end = [&](const Port& port) {
        return End(port.device, topology_.device(port.device).is_host ? port_key(port.name) : "");
      };
      return std::set<End>{end(a), end(b)};
    };
    std::map<std::set<End>, int> spare;
    for (const Recabling::Plug& it : recabling.plugs) ++spare[ends_of(it.cable->a, it.cable->b)];
    return std::all_of(recabling.seen.begin(), recabling.seen.end(), [&](PortId port) {
      return --spare[ends_of(topology_.port(port), topology_.port(far_end(port)))] >= 0;
    });
  }

  Recabling take_chain(size_t cable) {
    done_[cable] = true;
    std::vector<size_t> kept = walk_from(2 * cable);
    kept.insert(kept.begin(), 2 * cable);
    Recabling recabling{.is_ring = joined_to(kept.back()) == 2 * cable + 1};
    for (const size_t end : walk_from(2 * cable + 1)) kept.push_back(end ^ 1U);
    std::sort(kept.begin(), kept.end());
    std::vector<size_t> others = kept;
    for (size_t& end : others) end ^= 1U;
    if (cost_of(others) < cost_of(kept)) kept.swap(others);

    for (const size_t end : kept) {
      recabling.plugs.push_back(
          {&topology_.displaced()[end / 2], &planned(end ^ 1U), leads_to(end)});
      if (const auto port = leads_to(end)) recabling.seen.push_back(*port);
    }
    for (const size_t end : others) {
      if (const auto port = leads_to(end); port && !joined_to(end)) recabling.seen.push_back(*port);
    }
    recabling.is_harmless = is_harmless(recabling);
    return recabling;
  }

  const Topology& topology_;
  std::vector<bool> done_;                    // by displaced cable
  std::vector<std::optional<PortId>> ports_;  // by end, where a cable is seen in it
  std::unordered_map<PortId, size_t> ends_;   // the inverse
};

}  // namespace

std::vector<Recabling> find_recablings(const Topology& topology) {
  return DisplacedChains(topology).run();
}

std::string planned_name(const Topology& topology, const Port& port) {
  return topology.device(port.device).name + ":" + (port.name.empty() ? "?" : port.name);
}

std::string planned_name(const Topology& topology, const DisplacedCable& cable) {
  return planned_name(topology, cable.a) + "<->" + planned_name(topology, cable.b);
}

std::string headline_of(const Topology& topology, const Recabling& recabling) {
  const std::vector<Recabling::Plug>& plugs = recabling.plugs;
  const std::string first = planned_name(topology, *plugs[0].proper);
  if (recabling.is_swap()) {
    return fmt::format("The plugs in {} and {} {} changed places", first,
                       planned_name(topology, *plugs[1].proper),
                       recabling.is_ring ? "have" : "seem to have");
  }
  if (plugs.size() == 1) {
    const PortId found_in = recabling.seen[0];
    return fmt::format("The cable from {} is in {}, and should be in {}",
                       topology.port_name(far_end(found_in)), topology.port_name(found_in), first);
  }
  return fmt::format("{} are in {} ports, among them that of {}", count_of(plugs.size(), "plug"),
                     recabling.is_ring ? "each other's" : "the wrong", first);
}

api::TopologyChange as_change(const Topology& topology, const Recabling& recabling) {
  api::TopologyChange change;
  change.set_type(recabling.is_swap() ? "swapped" : "moved");
  for (const Recabling::Plug& it : recabling.plugs) {
    change.add_before(planned_name(topology, *it.cable));
    if (recabling.is_swap()) change.add_plugs(planned_name(topology, *it.proper));
  }
  for (const PortId port : recabling.seen) change.add_after(topology.cable_name(link_from(port)));
  change.set_text(headline_of(topology, recabling) + ".");
  return change;
}

}  // namespace fabricscope::analyzer
