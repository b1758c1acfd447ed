#include "analyzer/plan/port_map.h"

#include <algorithm>
#include <numeric>
#include <random>
#include <set>

#include "analyzer/plan/traffic.h"

namespace fabricscope {

Result<SourcePorts> SourcePorts::range(uint16_t first, uint16_t last) {
  if (first > last) return fail("the source ports {}-{} are in the wrong order", first, last);
  std::vector<uint16_t> ports(last - first + 1U);
  std::iota(ports.begin(), ports.end(), first);
  return of(std::move(ports));
}

Result<SourcePorts> SourcePorts::of(std::vector<uint16_t> ports) {
  if (ports.empty()) return fail("there are no source ports to choose from");
  std::ranges::sort(ports);
  if (ports.front() == 0) return fail("0 is not a source port");
  ports.erase(std::unique(ports.begin(), ports.end()), ports.end());
  std::ranges::shuffle(ports, std::mt19937_64(ports.size()));
  SourcePorts made;
  made.members_.resize(size_t{1} << 16);
  for (const uint16_t port : ports) made.members_[port] = true;
  made.shuffled_ = std::move(ports);
  return made;
}

Result<PortMap> PortMap::make(const Routes& routes, const SourcePorts& ports, SwitchHashes& hashes,
                              PortId from, PortId to, const PortMapOptions& options) {
  FABRICSCOPE_TRY(routes.check_nic_pair(from, to));
  if (*routes.switches_between(from, to) > Way::kMostLinks + 1) {
    return fail("{} is more than {} switches from {}", routes.topology().port_name(from),
                Way::kMostLinks + 1, routes.topology().port_name(to));
  }
  return PortMap(routes, ports, hashes, from, to, options);
}

PortMap::PortMap(const Routes& routes, const SourcePorts& ports, SwitchHashes& hashes, PortId from,
                 PortId to, const PortMapOptions& options)
    : routes_(&routes),
      ports_(&ports),
      hashes_(&hashes),
      from_(from),
      to_(to),
      options_(options),
      // Pairs that tried the same ports would teach a switch's hash nothing new.
      cursor_(std::mt19937_64(uint64_t{number(from)} << 32 | number(to))() %
              ports.shuffled().size()) {}

PortMap::Fork& PortMap::fork_at(DeviceId device) {
  const auto [entry, fresh] = forks_.try_emplace(device);
  Fork& fork = entry->second;
  if (!fresh) return fork;
  const Topology& topology = routes_->topology();
  const DeviceId last = topology.owner(far_end(to_));
  const int left = routes_->distance(device, last);
  for (const PortId port : topology.device(device).ports) {
    if (routes_->distance(topology.owner(far_end(port)), last) + 1 == left) {
      fork.group.push_back(link_from(port));
    }
  }
  fork.hash = &hashes_->try_emplace(fork.group, fork.group.size()).first->second;
  return fork;
}

Result<> PortMap::want(const Path& path) {
  const Topology& topology = routes_->topology();
  const auto way = Way::of(topology, path, from_, to_);
  if (!way) {
    return fail("the wanted path is not an exact one from {} to {}", topology.port_name(from_),
                topology.port_name(to_));
  }
  for (const LinkId link : *way) fork_at(topology.from_device(link));
  auto found = std::ranges::find(wants_, *way, &Want::way);
  if (found == wants_.end()) found = wants_.insert(found, {*way});
  ++found->ports;
  return {};
}

void PortMap::learn(uint16_t port, LinkId link) {
  Fork& fork = fork_at(routes_->topology().from_device(link));
  if (fork.hash->is_refuted() || std::ranges::count(fork.group, link) == 0) return;
  if (!fork.shift && fork.hash->is_blank()) fork.shift = 0;
  fork.unshifted.emplace_back(port, link);
  for (auto seen = fork.unshifted.begin(); !fork.shift && seen != fork.unshifted.end(); ++seen) {
    if (const auto example = fork.hash->example(seen->second)) {
      fork.shift = *example ^ seen->first;
      // It agrees by construction, so it verifies nothing.
      fork.unshifted.erase(seen);
      break;
    }
  }
  if (!fork.shift) return;
  for (const auto& [seen_port, seen_link] : std::exchange(fork.unshifted, {})) {
    fork.hash->observe(seen_port ^ *fork.shift, seen_link);
  }
}

void PortMap::forget_paths() {
  ++changes_;
  sightings_.clear();
  for (auto& [device, fork] : forks_) {
    fork.shift.reset();
    fork.unshifted.clear();
  }
  for (Want& want : wants_) want.given_up = false;
}

std::optional<Way> PortMap::join(std::span<const LinkId> links) const {
  Way way;
  if (far_end(from_) == to_) return way;
  const Topology& topology = routes_->topology();
  for (DeviceId here = topology.owner(far_end(from_)); here != topology.owner(far_end(to_));) {
    const auto next =
        std::ranges::find(links, here, [&](LinkId link) { return topology.from_device(link); });
    if (next == links.end() || way.size == Way::kMostLinks) return std::nullopt;
    way.add(*next);
    here = topology.to_device(*next);
  }
  return way;
}

void PortMap::record(uint16_t port, const Path& path) {
  if (!ports_->contains(port)) return;
  std::erase(awaited_, port);
  const Topology& topology = routes_->topology();
  std::vector<LinkId> links;
  path.each_link([&](LinkId link) {
    if (!topology.is_nic(from_port(link)) && !topology.is_nic(to_port(link))) links.push_back(link);
  });
  const auto is_contradicted = [&](LinkId known) {
    return std::ranges::any_of(links, [&](LinkId link) {
      return link != known && (topology.from_device(link) == topology.from_device(known) ||
                               topology.to_device(link) == topology.to_device(known));
    });
  };
  if (std::ranges::any_of(sightings_[port].links, is_contradicted)) forget_paths();
  Sighting& sighting = sightings_[port];
  ++sighting.attempts;
  for (const LinkId link : links) {
    if (std::ranges::count(sighting.links, link) > 0) continue;
    sighting.links.push_back(link);
    learn(port, link);
  }
  if (!path.empty()) sighting.way = join(sighting.links);
  failures_ = sighting.way ? 0 : failures_ + 1;
}

PortMap::Outlook PortMap::outlook(uint16_t port, const Way& way) const {
  std::span<const LinkId> seen;
  if (const auto found = sightings_.find(port); found != sightings_.end()) {
    seen = found->second.links;
  }
  for (const LinkId link : seen) {
    if (std::ranges::count(way, link) == 0) return Outlook::kStrays;
  }
  Outlook outlook = Outlook::kFollows;
  for (const LinkId link : way) {
    if (std::ranges::count(seen, link) > 0) continue;
    const auto found = forks_.find(routes_->topology().from_device(link));
    if (found != forks_.end() && found->second.group.size() == 1) continue;
    if (found == forks_.end() || !found->second.can_predict()) {
      outlook = std::min(outlook, Outlook::kAsFarAsKnown);
      continue;
    }
    const auto predicted = found->second.hash->predict(port ^ *found->second.shift);
    if (!predicted) outlook = Outlook::kUnknown;
    if (predicted && *predicted != link) return Outlook::kStrays;
  }
  return outlook;
}

size_t PortMap::missing(const Want& want) const {
  if (want.given_up) return 0;
  const auto found = static_cast<size_t>(std::ranges::count_if(
      sightings_, [&](const auto& entry) { return entry.second.way == want.way; }));
  return want.ports - std::min(want.ports, found);
}

bool PortMap::is_out_of_reach(const Way& way) {
  // How many traced ports follow the way for just so many links.
  std::array<size_t, Way::kMostLinks + 1> leave_after{};
  for (const auto& [port, sighting] : sightings_) {
    if (sighting.way) ++leave_after[std::ranges::mismatch(way, *sighting.way).in1 - way.begin()];
  }
  size_t furthest = way.size;
  while (furthest > 0 && leave_after[furthest] == 0) --furthest;
  if (furthest == way.size) return false;
  const Fork& fork = fork_at(routes_->topology().from_device(way.links[furthest]));
  return leave_after[furthest] >= options_.patience * fork.group.size();
}

bool PortMap::may_trace(uint16_t port) const {
  if (std::ranges::count(awaited_, port) > 0) return false;
  const auto found = sightings_.find(port);
  return found == sightings_.end() ||
         (!found->second.way && found->second.attempts < options_.attempts_per_port);
}

// The first pair through a leaf flips each bit of one port in turn, which spans all ports in the
// fewest traces. They double as its search.
std::optional<uint16_t> PortMap::next_experiment() {
  if (far_end(from_) == to_) return std::nullopt;
  const Fork& first = fork_at(routes_->topology().owner(far_end(from_)));
  if (first.group.size() < 2 || first.hash->is_refuted() || first.hash->is_verified()) {
    return std::nullopt;
  }
  if (traces_ == 0 && first.hash->is_blank()) {
    const uint16_t base = ports_->shuffled()[cursor_];
    for (int bit = 16; bit-- > 0;) experiments_.push_back(static_cast<uint16_t>(base ^ 1U << bit));
    experiments_.push_back(base);
  }
  while (!experiments_.empty()) {
    const uint16_t port = experiments_.back();
    experiments_.pop_back();
    if (ports_->contains(port) && may_trace(port)) return port;
  }
  return std::nullopt;
}

std::optional<uint16_t> PortMap::next_port_for(const Way& way) {
  // A port that was seen to go part of the way is a better bet than a new one.
  for (const auto& [port, sighting] : sightings_) {
    if (sighting.way || sighting.links.empty()) continue;
    if (may_trace(port) && outlook(port, way) != Outlook::kStrays) return port;
  }
  if (const auto port = next_experiment()) return port;
  // How far to look for a port that is predicted well, with one in hand that may do.
  constexpr size_t kFurtherLooks = 512;
  const std::span<const uint16_t> ports = ports_->shuffled();
  std::optional<size_t> chosen;
  for (size_t step = 0; step < ports.size() && !(chosen && step > *chosen + kFurtherLooks);
       ++step) {
    const uint16_t port = ports[(cursor_ + step) % ports.size()];
    const Outlook seen = may_trace(port) ? outlook(port, way) : Outlook::kStrays;
    if (seen == Outlook::kStrays) continue;
    if (!chosen || seen != Outlook::kUnknown) chosen = step;
    if (seen != Outlook::kUnknown) break;
  }
  if (!chosen) return std::nullopt;
  const uint16_t port = ports[(cursor_ + *chosen) % ports.size()];
  cursor_ = (cursor_ + *chosen + 1) % ports.size();
  return port;
}

// Half of what a search is expected to take: more would waste traces, and fewer would waste rounds.
size_t PortMap::round_size() {
  size_t each_once = 0;
  size_t longest_search = 0;
  for (Want& want : wants_) {
    want.given_up |= is_out_of_reach(want.way);
    const size_t ports = missing(want);
    size_t odds = ports;
    for (const LinkId link : want.way) {
      const Fork& fork = fork_at(routes_->topology().from_device(link));
      if (!fork.hash->is_verified()) odds *= fork.group.size();
      // One trace gives the shift, and then the rest can be aimed.
      if (ports > 0 && traces_ == 0 && fork.hash->is_verified()) return 1;
    }
    each_once += ports;
    longest_search = std::max(longest_search, odds / 2);
  }
  return std::max(each_once, longest_search);
}

std::vector<uint16_t> PortMap::next_traces(size_t most) {
  if (!awaited_.empty() || is_spent()) return {};
  most = std::min<size_t>(most, options_.most_traces - traces_);
  const auto ask = [&](uint16_t port) {
    awaited_.push_back(port);
    ++traces_;
  };
  const size_t round = std::min(most, round_size());
  std::vector<Want*> open;
  for (Want& want : wants_) {
    if (missing(want) > 0) open.push_back(&want);
  }
  for (size_t turn = 0; !open.empty() && awaited_.size() < round;) {
    const auto want = open.begin() + static_cast<ptrdiff_t>(turn % open.size());
    if (const auto port = next_port_for((*want)->way)) {
      ask(*port);
      ++turn;
    } else {
      // A port that is being traced may yet need another attempt.
      (*want)->given_up = awaited_.empty();
      open.erase(want);
    }
  }
  for (; exploring_ > 0 && awaited_.size() < most; --exploring_) {
    if (const auto port = next_port_for({})) ask(*port);
  }
  return awaited_;
}

bool PortMap::done() const {
  const auto is_open = [&](const Want& want) { return missing(want) > 0; };
  return awaited_.empty() &&
         (is_spent() || (exploring_ == 0 && std::ranges::none_of(wants_, is_open)));
}

std::vector<uint16_t> PortMap::ports_for(const Path& path) const {
  std::vector<uint16_t> ports;
  const auto way = Way::of(routes_->topology(), path, from_, to_);
  for (const auto& [port, sighting] : sightings_) {
    if (way && sighting.way == way) ports.push_back(port);
  }
  return ports;
}

std::vector<Path> PortMap::paths() const {
  std::set<Way> ways;
  for (const auto& [port, sighting] : sightings_) {
    if (sighting.way) ways.insert(*sighting.way);
  }
  std::vector<Path> paths;
  paths.reserve(ways.size());
  for (const Way& way : ways) paths.push_back(way.path(routes_->topology(), from_, to_));
  return paths;
}

}  // namespace fabricscope
