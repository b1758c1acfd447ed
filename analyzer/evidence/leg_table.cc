#include "analyzer/evidence/leg_table.h"

#include <algorithm>

namespace fabricscope::analyzer {
namespace {

// The oldest tend to go first.
template <class T, class Match>
void remove_one(std::vector<T>& items, Match match) {
  *std::find_if(items.begin(), items.end(), match) = items.back();
  items.pop_back();
}

bool has_step(const Path& path, LinkId link) {
  bool found = false;
  path.each_link([&](LinkId step) { found |= step == link; });
  return found;
}

}  // namespace

LegTable::LegTable(const Routes& routes)
    : routes_(routes),
      by_link_(topology().link_count()),
      arrivals_(topology().devices().size()),
      starts_{std::vector<std::vector<Open>>(topology().devices().size())},
      ends_(starts_) {}

void LegTable::set(LegId leg, const Path& path) {
  if (index(leg) >= paths_.size()) paths_.resize(index(leg) + 1);
  const Path before = std::exchange(paths_[index(leg)], path);
  if (before == path) return;
  count_ = count_ + (path.empty() ? 0 : 1) - (before.empty() ? 0 : 1);

  before.each_link([&](LinkId link) {
    if (!has_step(path, link)) prefetch(on(link));
  });
  path.each_link([&](LinkId link) {
    if (!on(link).empty()) prefetch(on(link).back());
  });
  const auto close = [&](Side& side, DeviceId device) {
    std::vector<Open>& open = side.by_device[index(device)];
    remove_one(open, [&](const Open& it) { return it.leg == leg; });
    // At start-up every leg is here, and soon hardly any.
    if (open.capacity() > 256 && open.size() < open.capacity() / 8) {
      std::vector<Open> smaller;
      smaller.reserve(open.capacity() / 4);
      smaller.assign(open.begin(), open.end());
      open = std::move(smaller);
    }
  };
  before.each_step(
      topology(),
      [&](LinkId link) {
        if (has_step(path, link)) return;
        remove_one(by_link_[index(link)], [&](LegId it) { return it == leg; });
        --arrivals_[index(topology().to_device(link))];
      },
      [&](DeviceId from, DeviceId to) {
        close(starts_, from);
        close(ends_, to);
        --arrivals_[index(to)];
      });

  const auto open = [&](Side& side, DeviceId device, DeviceId other, Routes::Ways ways) {
    std::vector<Open>& entries = side.by_device[index(device)];
    if (entries.capacity() == 0) side.devices.push_back(device);
    entries.push_back({leg, other, static_cast<float>(ways.count), ways.links});
  };
  path.each_step(
      topology(),
      [&](LinkId link) {
        if (has_step(before, link)) return;
        by_link_[index(link)].push_back(leg);
        ++arrivals_[index(topology().to_device(link))];
      },
      [&](DeviceId from, DeviceId to) {
        const Routes::Ways ways = routes_.ways(from, to);
        open(starts_, from, to, ways);
        open(ends_, to, from, ways);
        ++arrivals_[index(to)];
        longest_gap_ = std::max<int>(longest_gap_, ways.links);
        has_gaps_at_hosts_ |= topology().device(from).is_host || topology().device(to).is_host;
      });
}

bool LegTable::are_mostly_exact(std::span<const LegId> legs) const {
  constexpr size_t kSampled = 64;
  int lead = 0;
  for (size_t at = 0; at < legs.size(); at += 1 + legs.size() / kSampled) {
    lead += path(legs[at]).exact() ? 1 : -1;
  }
  return lead > 0;
}

// A gap is looked for at whichever of its ends is nearer, so only a few lists need reading.
void LegTable::add_gap_crossings(DeviceId near, DeviceId far,
                                 std::vector<Crossing>& crossings) const {
  search(starts_, near, far, 0, crossings);
  search(ends_, far, near, 1, crossings);
}

std::vector<DeviceId> LegTable::anchors_near(const Side& side, DeviceId ours,
                                             bool of_a_link) const {
  if (!is_large() || has_gaps_at_hosts_) return side.devices;
  std::vector<DeviceId> anchors = {ours};
  if (of_a_link) return anchors;
  for (const PortId port : topology().device(ours).ports) {
    anchors.push_back(topology().owner(far_end(port)));
  }
  std::sort(anchors.begin(), anchors.end());
  anchors.erase(std::unique(anchors.begin(), anchors.end()), anchors.end());
  return anchors;
}

void LegTable::search(const Side& side, DeviceId ours, DeviceId theirs, int margin,
                      std::vector<Crossing>& crossings) const {
  const int span = ours == theirs ? 0 : 1;
  const bool ours_is_host = topology().device(ours).is_host;
  const bool theirs_is_host = span == 1 && topology().device(theirs).is_host;
  // Only the ends of gaps have tables of routes in a large fabric, where each takes long to make.
  const auto ways = [&](DeviceId end, DeviceId device) {
    return is_large() ? routes_.ways(device, end) : routes_.ways(end, device);
  };
  onward_ways_.resize(arrivals_.size());
  std::vector<bool> is_known(arrivals_.size());
  const auto ways_from = [&](DeviceId end) {
    if (!is_known[index(end)]) onward_ways_[index(end)] = ways(end, theirs);
    is_known[index(end)] = true;
    return onward_ways_[index(end)];
  };
  for (const DeviceId anchor : anchors_near(side, ours, span == 1)) {
    if ((ours_is_host && anchor != ours) || side.by_device[index(anchor)].empty()) continue;
    const Routes::Ways inward = ways(anchor, ours);
    const int shortest = 2 * inward.links + span + margin;
    // A gap does not arrive where it starts.
    if (shortest == 0 || shortest > longest_gap_) continue;
    for (const Open& gap : side.by_device[index(anchor)]) {
      if (gap.links < shortest || (theirs_is_host && gap.other_end != theirs)) continue;
      const Routes::Ways onward = ways_from(gap.other_end);
      if (inward.links + span + onward.links != gap.links) continue;
      crossings.push_back(
          {gap.leg, static_cast<float>(whole_if_nearly(inward.count * onward.count / gap.ways))});
    }
  }
}

void LegTable::add_crossings(LinkId link, std::vector<Crossing>& crossings) const {
  for (const LegId leg : on(link)) crossings.push_back({leg, 1});
  add_gap_crossings(topology().from_device(link), topology().to_device(link), crossings);
}

void LegTable::add_arrivals(DeviceId device, std::vector<Crossing>& crossings) const {
  for (const PortId port : topology().device(device).ports) {
    for (const LegId leg : on(link_into(port))) crossings.push_back({leg, 1});
  }
  add_gap_crossings(device, device, crossings);
}

void LegTable::add_departures(DeviceId host, std::vector<Crossing>& crossings) const {
  for (const PortId port : topology().device(host).ports) {
    for (const LegId leg : on(link_from(port))) crossings.push_back({leg, 1});
  }
  for (const Open& gap : gaps_from(host)) crossings.push_back({gap.leg, 1});
}

}  // namespace fabricscope::analyzer
