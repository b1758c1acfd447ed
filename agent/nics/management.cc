#include "agent/nics/management.h"

#include <linux/rtnetlink.h>
#include <netdb.h>

#include <algorithm>
#include <memory>

#include "agent/counters/netlink.h"
#include "agent/transport/socket.h"

namespace fabricscope::agent {
namespace {

std::vector<IpAddress> resolve_host(const std::string& host) {
  const addrinfo hints{.ai_socktype = SOCK_STREAM};
  addrinfo* first = nullptr;
  if (::getaddrinfo(host.c_str(), nullptr, &hints, &first) != 0) return {};
  const std::unique_ptr<addrinfo, decltype(&::freeaddrinfo)> list(first, ::freeaddrinfo);
  std::vector<IpAddress> addresses;
  for (const addrinfo* entry = first; entry != nullptr; entry = entry->ai_next) {
    if (const auto address = address_of(entry->ai_addr)) addresses.push_back(*address);
  }
  return addresses;
}

// The lookup names no source, so it passes by the tables that fabric NICs have to themselves.
std::optional<unsigned> interface_toward(const IpAddress& address) {
  const bool v4 = address.is_v4();
  const rtmsg header{.rtm_family = static_cast<uint8_t>(v4 ? AF_INET : AF_INET6),
                     .rtm_dst_len = static_cast<uint8_t>(v4 ? 32 : 128)};
  NetlinkRequest request(NETLINK_ROUTE, RTM_GETROUTE, header);
  const auto& octets = address.octets;
  if (v4) {
    request.add(RTA_DST, std::array{octets[12], octets[13], octets[14], octets[15]});
  } else {
    request.add(RTA_DST, octets);
  }
  const auto reply = request.send();
  return reply ? value_of<unsigned>(attribute(*reply, RTA_OIF)) : std::nullopt;
}

}  // namespace

std::string ManagementRoute::interface_among(const std::vector<Interface>& interfaces) {
  if (addresses_.empty()) addresses_ = resolve_host(host_);
  std::vector<IpAddress> destinations = addresses_;
  // These are kept for documentation, so only a default route leads to them.
  for (const char* text : {"203.0.113.1", "2001:db8::1"}) {
    if (const auto address = IpAddress::parse(text)) destinations.push_back(*address);
  }
  for (const IpAddress& destination : destinations) {
    const std::optional<unsigned> routed = interface_toward(destination);
    for (const Interface& it : interfaces) {
      const bool is_own = std::count(it.addresses.begin(), it.addresses.end(), destination) > 0;
      if (!it.loopback && (is_own || it.index == routed)) return it.name;
    }
  }
  return "";
}

}  // namespace fabricscope::agent
