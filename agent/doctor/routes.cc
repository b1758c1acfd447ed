#include "agent/doctor/routes.h"

#include <linux/rtnetlink.h>

#include <algorithm>

#include "agent/counters/netlink.h"

namespace fabricscope::agent::doctor {
namespace {

uint8_t family_of(const IpAddress& address) { return address.is_v4() ? AF_INET : AF_INET6; }

void add_address(NetlinkRequest& request, uint16_t type, const IpAddress& address) {
  const auto& octets = address.octets;
  if (address.is_v4()) {
    request.add(type, std::array{octets[12], octets[13], octets[14], octets[15]});
  } else {
    request.add(type, octets);
  }
}

bool is_among_next_hops(std::string_view hops, unsigned interface) {
  while (const auto hop = value_of<rtnexthop>(hops)) {
    if (std::cmp_equal(hop->rtnh_ifindex, interface)) return true;
    hops.remove_prefix(std::clamp<size_t>(hop->rtnh_len, sizeof(rtnexthop), hops.size()));
  }
  return false;
}

}  // namespace

bool has_route(const NicChoice& nic, const IpAddress& peer) {
  const uint8_t bits = peer.is_v4() ? 32 : 128;
  // Without the flag, IPv4 takes a peer that has no route to be on the interface's own link.
  const rtmsg header{.rtm_family = family_of(peer),
                     .rtm_dst_len = bits,
                     .rtm_src_len = bits,
                     .rtm_flags = RTM_F_FIB_MATCH};
  NetlinkRequest request(NETLINK_ROUTE, RTM_GETROUTE, header);
  add_address(request, RTA_DST, peer);
  add_address(request, RTA_SRC, nic.address);
  request.add(RTA_OIF, nic.interface_index);
  const auto route = request.send();
  return route && (value_of<unsigned>(attribute(*route, RTA_OIF)) == nic.interface_index ||
                   is_among_next_hops(attribute(*route, RTA_MULTIPATH), nic.interface_index));
}

std::optional<Reach> reach_of(const NicChoice& nic) {
  const rtmsg header{.rtm_family = family_of(nic.address)};
  const auto routes = NetlinkRequest(NETLINK_ROUTE, RTM_GETROUTE, header).dump();
  if (!routes) return std::nullopt;
  Reach reach = Reach::kNowhere;
  for (const std::string& route : *routes) {
    if (is_among_next_hops(attribute(route, RTA_MULTIPATH), nic.interface_index))
      return Reach::kGateway;
    if (value_of<unsigned>(attribute(route, RTA_OIF)) != nic.interface_index ||
        value_of<uint32_t>(attribute(route, RTA_TABLE)) == RT_TABLE_LOCAL)
      continue;
    if (!attribute(route, RTA_GATEWAY).empty() || !attribute(route, RTA_VIA).empty())
      return Reach::kGateway;
    const auto destination = IpAddress::from_bytes(attribute(route, RTA_DST));
    if (!destination || !destination->is_link_local()) reach = Reach::kOwnSubnet;
  }
  return reach;
}

}  // namespace fabricscope::agent::doctor
