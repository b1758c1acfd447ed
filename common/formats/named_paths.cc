#include "common/formats/named_paths.h"

#include "common/base/text.h"

namespace fabricscope {
namespace {

// A name may be as long as a line. A message quotes no more than a valid one could hold.
constexpr size_t kLongestQuotedName = 253;

uint64_t pair_key(DeviceId from, DeviceId to) { return uint64_t{number(from)} << 32 | number(to); }

}  // namespace

NamedPaths::NamedPaths(const Routes& routes) : routes_(routes), topology_(routes.topology()) {
  cabling_.reserve(topology_.link_count());
  for (uint32_t id = 0; id < topology_.link_count(); ++id) {
    const LinkId link{id};
    const auto [entry, fresh] = cabling_.try_emplace(
        pair_key(topology_.from_device(link), topology_.to_device(link)), Cabling{link});
    if (!fresh) entry->second.parallel = true;
  }
}

std::optional<DeviceId> NamedPaths::device_in(std::string_view name) const {
  const std::string_view device_name = trim(name.substr(0, name.find(':')));
  const auto device = topology_.find_device(device_name);
  return device ? device : topology_.find_host(device_name);
}

std::optional<NamedPaths::Stop> NamedPaths::find_if_known(std::string_view name) {
  if (const auto known = found_.find(name); known != found_.end()) return known->second;
  const auto device = device_in(name);
  if (!device) return std::nullopt;
  Stop stop{*device};
  if (const size_t colon = name.find(':'); colon != std::string_view::npos) {
    stop.port = topology_.find_port(*device, trim(name.substr(colon + 1)));
    if (!stop.port) return std::nullopt;
  }
  found_.emplace(name, stop);
  return stop;
}

Result<NamedPaths::Stop> NamedPaths::find(std::string_view name) {
  if (const auto stop = find_if_known(name)) return *stop;
  const size_t colon = name.find(':');
  const auto device = device_in(name);
  std::vector<std::string> names;
  if (!device) {
    const std::string_view asked = name.substr(0, std::min(colon, kLongestQuotedName));
    for (const Device& known : topology_.devices()) names.push_back(known.name);
    return fail("unknown device '{}', which the topology does not list{}", asked,
                suggestion(asked, names));
  }
  const std::string_view asked = name.substr(colon + 1, kLongestQuotedName);
  for (const PortId port : topology_.device(*device).ports) {
    names.push_back(topology_.port(port).name);
  }
  std::string hint = suggestion(asked, names);
  if (hint.empty() && !names.empty()) hint = "; it has " + list_of(names);
  return fail("unknown port '{}' on {}{}", asked, topology_.device(*device).name, hint);
}

Result<Path> NamedPaths::through(std::span<const Stop> stops) const {
  if (stops.size() < 2) return fail("impossible path: it needs at least two devices");
  if (stops.size() - 1 > Path::kMostSteps) {
    return fail("impossible path: it has {} links, and a path has at most {}", stops.size() - 1,
                Path::kMostSteps);
  }
  FABRICSCOPE_TRY(check_order(stops));
  Path path(stops.front().device);
  for (size_t next = 1; next < stops.size(); ++next) {
    const auto arrival = next + 1 == stops.size() ? stops[next].port : std::nullopt;
    FABRICSCOPE_TRY(add_step(path, stops[next - 1], stops[next].device, arrival));
  }
  return path;
}

Result<> NamedPaths::check_order(std::span<const Stop> stops) const {
  const size_t last = stops.size() - 1;
  // A probe from one of a host's NICs to another is no loop.
  const bool ports_differ = stops[0].port && stops[last].port && stops[0].port != stops[last].port;
  const bool between_nics = is_host(stops[0].device) && last > 1 &&
                            (ports_differ || stops[1].device != stops[last - 1].device);
  for (size_t at = 1; at <= last; ++at) {
    const Device& device = topology_.device(stops[at].device);
    for (size_t before = at == last && between_nics ? 1 : 0; before < at; ++before) {
      if (stops[before].device != stops[at].device) continue;
      return fail("impossible path: it loops, coming to {} twice", device.name);
    }
    if (at < last && device.is_host) {
      return fail("impossible path: it goes through the host {}, and hosts do not forward",
                  device.name);
    }
  }
  return {};
}

Result<> NamedPaths::add_step(Path& path, const Stop& from, DeviceId to,
                              std::optional<PortId> arrival) const {
  if (from.port || arrival) {
    const PortId exit = from.port ? *from.port : far_end(*arrival);
    if (topology_.owner(exit) == from.device && neighbour(exit) == to &&
        arrival.value_or(far_end(exit)) == far_end(exit)) {
      path.add_link(link_from(exit));
      return {};
    }
    const PortId named = from.port ? *from.port : *arrival;
    return fail("impossible path: {} is cabled to {}, not to {}", topology_.port_name(named),
                topology_.port_name(far_end(named)), name_of(from.port ? Stop{to, arrival} : from));
  }
  const auto cabling = cabling_.find(pair_key(from.device, to));
  if (cabling == cabling_.end()) {
    return fail("impossible path: {} is not cabled to {}", name_of(from), name_of({to}));
  }
  if (cabling->second.parallel) {
    path.add_gap(to, 1);
  } else {
    path.add_link(cabling->second.first);
  }
  return {};
}

Result<Path> NamedPaths::between(const Stop& src, const Stop& dst) const {
  for (const Stop& end : {src, dst}) {
    if (!end.port || is_host(end.device)) continue;
    return fail("{} is a switch's port; only a host's may be given in 'src' or 'dst'",
                name_of(end));
  }
  if (src.device == dst.device && (!src.port || !dst.port || src.port == dst.port)) {
    return fail("impossible path: 'src' and 'dst' are both {}, and do not name two of its NICs",
                name_of({src.device}));
  }
  const DeviceId first = src.port ? neighbour(*src.port) : src.device;
  const DeviceId last = dst.port ? neighbour(*dst.port) : dst.device;
  if ((src.port && first == dst.device) || (dst.port && last == src.device)) {
    return through(std::array{src, dst});
  }
  const Routes::Ways ways = routes_.ways(first, last);
  if ((src.port && is_host(first)) || (dst.port && is_host(last)) ||
      ways.links == Routes::kUnreachable) {
    return fail("impossible path: there is no route from {} to {}", name_of(src), name_of(dst));
  }
  Path path(src.device);
  if (src.port) path.add_link(link_from(*src.port));
  // Counting the ways is most of a line's cost, and `extend` would count them again.
  if (ways.count > 1) {
    path.add_gap(last, ways.links);
  } else {
    routes_.extend(path, first, last, dst.port ? 1 : 0);
  }
  if (dst.port) path.add_link(link_into(*dst.port));
  return path;
}

std::string NamedPaths::name_of(const Stop& stop) const {
  return stop.port ? topology_.port_name(*stop.port) : topology_.device(stop.device).name;
}

}  // namespace fabricscope
