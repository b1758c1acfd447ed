#include "collector/discovery/nic_groups.h"

#include <algorithm>
#include <map>

#include <boost/pending/disjoint_sets.hpp>

namespace fabricscope::collector {
namespace {

// Two more switches add half as much again to a round trip, or more.
constexpr double kClearGap = 1.4;
// Of the round trips, this share may lie within the gap.
constexpr double kStrayShare = 0.01;
// With fewer NICs that have met a near peer, most groups would be fragments.
constexpr double kMetShare = 0.9;
// Of the pairs within groups. Less, and the near ones are so only by chance.
constexpr double kNearShare = 0.8;
// Leaves room in a device's name for that of a NIC.
constexpr size_t kLongestLabels = 100;

using Nics = std::vector<NicBook::Id>;

// Two of the NICs, by position, and how far apart they are by some measure.
struct Span {
  size_t a;
  size_t b;
  double length;
};

template <class Measure>
std::vector<Span> spans_among(const NicBook& book, const Nics& nics, Measure measure) {
  std::vector<Span> spans;
  for (size_t a = 0; a < nics.size(); ++a) {
    for (const NicBook::Distance& it : book.nics()[nics[a]].distances) {
      const auto b = std::lower_bound(nics.begin(), nics.end(), it.peer);
      const double length = measure(it);
      if (b != nics.end() && *b == it.peer && length > 0)
        spans.push_back({a, static_cast<size_t>(b - nics.begin()), length});
    }
  }
  std::stable_sort(spans.begin(), spans.end(),
                   [](const Span& a, const Span& b) { return a.length < b.length; });
  return spans;
}

// The sets that the first `near` spans join, if they pass for groups. A NIC that has met no near
// peer goes with the nearest that it has met.
std::vector<Nics> sets_of_near(const Nics& nics, const std::vector<Span>& spans, size_t near) {
  boost::disjoint_sets_with_storage<> sets(nics.size());
  std::vector<bool> met(nics.size());
  for (size_t at = 0; at < near; ++at) {
    sets.union_set(spans[at].a, spans[at].b);
    met[spans[at].a] = met[spans[at].b] = true;
  }
  const auto within = std::count_if(spans.begin(), spans.end(), [&](const Span& it) {
    return sets.find_set(it.a) == sets.find_set(it.b);
  });
  if (static_cast<double>(std::count(met.begin(), met.end(), true)) <
          kMetShare * static_cast<double>(nics.size()) ||
      static_cast<double>(near) < kNearShare * static_cast<double>(within))
    return {};
  for (const Span& it : spans) {
    if (met[it.a] == met[it.b]) continue;
    sets.union_set(it.a, it.b);
    met[it.a] = met[it.b] = true;
  }
  std::vector<Nics> groups;
  std::map<size_t, size_t> positions;
  for (size_t at = 0; at < nics.size(); ++at) {
    const auto [entry, fresh] =
        positions.try_emplace(met[at] ? sets.find_set(at) : nics.size(), groups.size());
    if (fresh) groups.emplace_back();
    groups[entry->second].push_back(nics[at]);
  }
  return groups;
}

// At the first clear gap that gives groups.
std::vector<Nics> split_at_gap(const Nics& nics, const std::vector<Span>& spans) {
  const auto strays = static_cast<size_t>(kStrayShare * static_cast<double>(spans.size()));
  for (size_t near = 1; near + strays < spans.size(); ++near) {
    if (spans[near + strays].length < kClearGap * spans[near - 1].length) continue;
    // To the widest step within the gap.
    size_t best = near;
    for (size_t at = near; at <= near + strays; ++at) {
      if (spans[at].length / spans[at - 1].length > spans[best].length / spans[best - 1].length)
        best = at;
    }
    if (auto groups = sets_of_near(nics, spans, best); groups.size() > 1) return groups;
    near = best;
  }
  return {};
}

std::vector<Nics> split_by_distance(const NicBook& book, const Nics& nics) {
  // NICs on one leaf have no router between them, or one if the leaf routes.
  const auto routers = [](const NicBook::Distance& it) {
    return it.routers == NicBook::kUncounted ? 0.0 : std::max<double>(it.routers, 1);
  };
  const auto round_trip = [](const NicBook::Distance& it) { return it.round_trip_ns; };
  std::vector<Nics> groups = split_at_gap(nics, spans_among(book, nics, routers));
  if (groups.empty()) groups = split_at_gap(nics, spans_among(book, nics, round_trip));
  return groups.empty() ? std::vector<Nics>{nics} : groups;
}

std::string as_device_name(std::string text) {
  std::replace_if(
      text.begin(), text.end(), [](char c) { return c == ':' || c == '>'; }, '/');
  return text;
}

}  // namespace

std::vector<NicGroup> group_nics(const NicBook& book, const std::vector<NicBook::Id>& nics) {
  std::map<std::string, std::map<NicBook::Id, Nics>> alike;  // by labels and island
  for (const NicBook::Id nic : nics)
    alike[book.nics()[nic].labels][book.island(nic)].push_back(nic);
  std::vector<NicGroup> groups;
  for (auto& [labels, islands] : alike) {
    const size_t first = groups.size();
    for (auto& [island, members] : islands) {
      std::sort(members.begin(), members.end());
      for (Nics& it : split_by_distance(book, members)) groups.push_back({.nics = std::move(it)});
    }
    const bool labelled = !labels.empty() && labels.size() <= kLongestLabels;
    for (size_t at = first; at < groups.size(); ++at) {
      // The first to have registered stays the first as others join.
      const std::string& member = book.nics()[groups[at].nics.front()].name;
      const bool alone = groups.size() == first + 1;
      std::string name = labelled ? "group-" + labels : "group";
      if (!labelled || !alone) name.append("-").append(alone && alike.size() == 1 ? "all" : member);
      groups[at].name = as_device_name(name);
    }
  }
  return groups;
}

}  // namespace fabricscope::collector
