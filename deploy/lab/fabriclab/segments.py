"""Static SRv6 forwarding by micro-segments, in place of equal-cost routes."""

from collections.abc import Collection

from .fabric import SEGMENT_BLOCK, Fabric, Link

_SHIFT = "flavors next-csid lblen 32 nflen 16"


def _address(segment: int) -> str:
    return f"{SEGMENT_BLOCK.removesuffix('::/32')}:{segment:x}::"


def home_address(fabric: Fabric, nic: Link) -> str:
    """The line that gives a NIC the address at which its loops end."""
    return (f"address replace {_address(fabric.segments[str(nic.source)])}/128 "
            f"dev {nic.source.interface}")


def segment_routes(fabric: Fabric, down: Collection[Link] = ()) -> dict[str, list[str]]:
    """For each switch, `ip -batch` lines for its own segments and its neighbours'."""
    routes: dict[str, list[str]] = {}
    for switch in fabric.switch_tiers:
        links = [it for it in fabric.links_from(switch)
                 if it not in down and it.reverse not in down]
        # The kernel wants an interface for a switch's own segment, and does not use it.
        lines = routes[switch] = [
            f"route replace {_address(fabric.segments[switch])}/48 encap seg6local action End "
            f"{_SHIFT} dev {it.source.interface}" for it in links[:1]]
        for link in links:
            far = link.target
            if own := fabric.segments.get(str(link.source)):
                way = f"{_address(own)}/48 encap seg6local action End.X nh6 {far.address} {_SHIFT}"
            else:
                segment = fabric.segments.get(far.device) or fabric.segments[str(far)]
                way = f"{_address(segment)}/48 via {far.address}"
            lines.append(f"route replace {way} dev {link.source.interface}")
    return routes
