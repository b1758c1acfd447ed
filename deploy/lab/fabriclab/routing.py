"""Equal-cost shortest paths, as a converged routing protocol would install them."""

from collections import defaultdict
from collections.abc import Collection

from .fabric import Fabric, Link


def switch_routes(fabric: Fabric, down: Collection[Link] = ()) -> dict[str, list[str]]:
    """For each switch, `ip -batch` lines with a route to every NIC that is not plugged into it.

    The routes avoid the cables that are `down`.
    """
    trunks = {switch: [link for link in fabric.links_from(switch)
                       if link.target.device in fabric.switch_tiers
                       and link not in down and link.reverse not in down]
              for switch in fabric.switch_tiers}
    routes: dict[str, list[str]] = defaultdict(list)
    for nic_link in fabric.nic_links():
        distance = _distances(trunks, nic_link.target.device)
        nic = nic_link.source.address
        for switch, links in trunks.items():
            if switch not in distance:
                routes[switch].append(f"route replace blackhole {nic}")
                continue
            hops = [f"nexthop via {link.target.address} dev {link.source.interface}"
                    for link in links if distance[link.target.device] < distance[switch]]
            if hops:
                routes[switch].append(f"route replace {nic} {' '.join(hops)}")
    return routes


def _distances(trunks: dict[str, list[Link]], origin: str) -> dict[str, int]:
    distance = {origin: 0}
    queue = [origin]
    for switch in queue:
        for link in trunks[switch]:
            if link.target.device not in distance:
                distance[link.target.device] = distance[switch] + 1
                queue.append(link.target.device)
    return distance
