#include "analyzer/plan/way_search.h"

#include <algorithm>

namespace fabricscope {

WayCost WayCost::of(const Way& way, const LinkPrices& prices) {
  WayCost cost;
  for (const LinkId link : way) cost.add(link, prices);
  return cost;
}

void WayCost::add(LinkId link, const LinkPrices& link_prices) {
  avoided += link_prices.loads.is_avoided(link) ? 1 : 0;
  double price = link_prices.of(link);
  for (double& held : prices) {
    if (price > held) std::swap(price, held);
    if (price == 0) break;
  }
}

WaySearch::WaySearch(const Routes& routes)
    : routes_(routes), exits_(routes.topology().devices().size()) {
  const Topology& topology = routes.topology();
  for (uint32_t id = 0; id < topology.link_count(); ++id) {
    const LinkId link{id};
    if (topology.is_nic(from_port(link)) || topology.is_nic(to_port(link))) continue;
    exits_[index(topology.from_device(link))].push_back({link, topology.to_device(link)});
  }
  ahead_.labels.resize(exits_.size());
  behind_.labels.resize(exits_.size());
}

// Leaves in the side's front the switches that are `steps` from `start`, each with its best way.
void WaySearch::spread(Side& side, DeviceId start, size_t steps, const Crossing& crossing,
                       const LinkPrices& prices) {
  const uint64_t first_visit = ++visit_;
  side.labels[index(start)] = {first_visit, {}};
  side.front.assign(1, start);
  for (size_t step = 0; step < steps; ++step) {
    ++visit_;
    last_front_.swap(side.front);
    side.front.clear();
    const size_t position = side.backward ? crossing.links - 1 - step : step;
    for (const DeviceId here : last_front_) {
      work_ += exits_[index(here)].size();
      for (const Exit& exit : exits_[index(here)]) {
        const LinkId link = side.backward ? opposite(exit.link) : exit.link;
        Label& there = side.labels[index(exit.to)];
        const bool is_nearer = there.visit >= first_visit && there.visit < visit_;
        if (is_nearer || prices.loads.is_down(link)) continue;
        Priced onward = side.labels[index(here)].best;
        onward.cost.add(link, prices);
        onward.way.links[position] = link;
        if (there.visit != visit_) side.front.push_back(exit.to);
        if (there.visit != visit_ || onward < there.best) there = {visit_, onward};
      }
    }
  }
}

std::optional<Way> WaySearch::cheapest(const Crossing& crossing, const LinkPrices& prices) {
  std::optional<Priced> best;
  const auto offer = [&](const Priced& priced) {
    if (!best || priced < *best) best = priced;
  };
  for (const Way& way : crossing.candidates) {
    work_ += way.size;
    offer({WayCost::of(way, prices), way});
  }
  if (best) return best->way;

  const size_t half = (crossing.links + 1U) / 2;
  spread(ahead_, crossing.from, half, crossing, prices);
  spread(behind_, crossing.to, crossing.links - half, crossing, prices);
  for (const DeviceId middle : ahead_.front) {
    const Label& rest = behind_.labels[index(middle)];
    if (rest.visit != visit_) continue;
    Priced whole = ahead_.labels[index(middle)].best;
    whole.way.size = static_cast<uint8_t>(half);
    while (whole.way.size < crossing.links) {
      const LinkId link = rest.best.way.links[whole.way.size];
      whole.way.add(link);
      whole.cost.add(link, prices);
    }
    offer(whole);
  }
  return best ? std::optional(best->way) : std::nullopt;
}

std::optional<Way> WaySearch::random(const Crossing& crossing, const LinkLoads& loads,
                                     std::mt19937_64& dice) const {
  Way way;
  std::vector<Exit> group;
  DeviceId here = crossing.from;
  for (int left = crossing.links; left-- > 0;) {
    group.clear();
    for (const Exit& exit : exits_[index(here)]) {
      const bool leads_on =
          left == 0 ? exit.to == crossing.to : routes_.distance(exit.to, crossing.to) == left;
      if (leads_on && !loads.is_down(exit.link)) group.push_back(exit);
    }
    if (group.empty()) return std::nullopt;
    const Exit taken = group[dice() % group.size()];
    way.add(taken.link);
    here = taken.to;
  }
  return way;
}

}  // namespace fabricscope
