"""The fabric on paper: devices, cables, addresses and names."""

from dataclasses import dataclass
from fnmatch import fnmatchcase
from ipaddress import ip_network

from .errors import UsageError
from .spec import LEAF_HOST_PORTS, Spec

# The benchmarking range and a unique local prefix: neither is routed anywhere.
_IPV4 = ip_network("198.18.0.0/16")
_IPV6 = ip_network("fdfa:b51c::/64")
SEGMENT_BLOCK = "fcbb:bb00::/32"


@dataclass(frozen=True)
class Port:
    device: str
    name: str  # as in the topology file
    interface: str  # as in the kernel
    address: str

    def __str__(self) -> str:
        return f"{self.device}:{self.name}"


@dataclass(frozen=True)
class Link:
    """One direction of a cable."""

    source: Port
    target: Port

    def __str__(self) -> str:
        return f"{self.source}->{self.target}"

    @property
    def reverse(self) -> "Link":
        return Link(self.target, self.source)

    @property
    def cable_name(self) -> str:
        return f"{self.source}<->{self.target}"


class Fabric:
    """A rail-wired Clos. `cables` holds each cable once, as its upward link.

    `cables` and `links` are as they are plugged, and `planned` is `cables` before any swap.
    """

    def __init__(self, spec: Spec) -> None:
        self.spec = spec
        self.network = _IPV6 if spec.ipv6 else _IPV4
        self.cable_prefix_length = self.network.max_prefixlen - 1
        self.hosts = [f"gpu-{number:02}" for number in range(1, spec.hosts + 1)]
        self.switch_tiers: dict[str, int] = {}
        self.cables: list[Link] = []
        self._ports_used: dict[tuple[str, bool], int] = {}
        self._cable_hosts()
        self._cable_leaves()
        if spec.tiers == 3:
            self._cable_spines()
        self.planned = list(self.cables)
        self.ports = [port for cable in self.planned for port in (cable.source, cable.target)]
        self.plug(self.planned)
        for first, second in spec.swaps:
            self.plug(self.swapped(first, second))
        self.labels = self._labels()
        self.segments = self._segments()

    def plug(self, cables: list[Link]) -> None:
        self.cables = cables
        self.links = [link for cable in cables for link in (cable, cable.reverse)]

    def swapped(self, first: str, second: str) -> list[Link]:
        """What `cables` would be with the plugs in two ports exchanged."""
        one, other = self._port(first), self._port(second)
        if (one.device in self.hosts) != (other.device in self.hosts):
            raise UsageError("swap the plugs of two NICs, or of two switch ports")
        exchange = {one: other, other: one}
        cables = [Link(exchange.get(it.source, it.source), exchange.get(it.target, it.target))
                  for it in self.cables]
        if sum(new != old for new, old in zip(cables, self.cables)) != 2:
            raise UsageError(f"{first} and {second} are on the same cable")
        if any(it.source.device == it.target.device for it in cables):
            raise UsageError("that would cable a switch to itself")
        return cables

    def is_planned(self, link: Link) -> bool:
        return link in self.planned or link.reverse in self.planned

    @property
    def devices(self) -> list[str]:
        return [*self.hosts, *self.switch_tiers]

    def links_from(self, device: str) -> list[Link]:
        return [link for link in self.links if link.source.device == device]

    def between(self, source: str, target: str) -> list[Link]:
        return [link for link in self.links_from(source) if link.target.device == target]

    def nic_links(self) -> list[Link]:
        """The link that leaves each NIC."""
        return [cable for cable in self.cables if cable.source.device in self.hosts]

    def nic_link(self, nic: str) -> Link:
        for link in self.nic_links():
            if str(link.source) == nic:
                return link
        raise UsageError(f"there is no NIC {nic!r}; the first is {self.cables[0].source}")

    def select(self, name: str) -> list[Link]:
        """The links meant by the name of a link, a cable, a port or a device."""
        links = [link for link in self.links
                 if name in (str(link), link.cable_name, link.reverse.cable_name,
                             str(link.source), str(link.target),
                             link.source.device, link.target.device)]
        if not links:
            example = self.cables[-1]
            raise UsageError(
                f"there is no link, port or device {name!r}; `lab links` lists them. Quote a "
                f"link against the shell: '{example}' or '{example.cable_name}'")
        return links

    def topology(self) -> str:
        """The file that the collector reads."""
        def segment(name: object) -> str:
            number = self.segments.get(str(name))
            return f', segment: "{number:x}"' if number else ""
        lines = ["version: 1", *[f"srv6_block: {SEGMENT_BLOCK}"] * self.spec.srv6, "devices:"]
        lines += [f"  - {{name: {host}, role: host}}" for host in self.hosts]
        lines += [f"  - {{name: {it}, role: switch{segment(it)}}}" for it in self.switch_tiers]
        lines.append("links:")
        for cable in self.planned:
            for key, port in (("- a", cable.source), ("  b", cable.target)):
                lines.append(f"  {key}: {{device: {port.device}, port: {port.name}, "
                             f'address: "{port.address}"{segment(port)}}}')
        return "\n".join(lines) + "\n"

    def sheet(self) -> str:
        """The plan as a cable sheet, which has no addresses."""
        rows = [",".join(f"{it.device},{it.name},{'host' if it.device in self.hosts else 'switch'}"
                         for it in (cable.source, cable.target)) for cable in self.planned]
        return "\n".join(["a_device,a_port,a_role,b_device,b_port,b_role", *rows]) + "\n"

    def _port(self, name: str) -> Port:
        for port in self.ports:
            if str(port) == name:
                return port
        raise UsageError(f"there is no port {name!r}; `lab links` lists them")

    def _labels(self) -> dict[str, list[str]]:
        labels: dict[str, list[str]] = {}
        for given in self.spec.labels:
            pattern, _, label = given.partition("=")
            hosts = [host for host in self.hosts if fnmatchcase(host, pattern)]
            if not hosts or not label:
                raise UsageError(f"--label is {given!r}; use HOST=LABEL, such as "
                                 f"{self.hosts[0]}=zone-a")
            for host in hosts:
                labels.setdefault(host, []).append(label)
        return labels

    def _segments(self) -> dict[str, int]:
        """By the name of a switch or a port. Parallel cables need segments of their own."""
        if not self.spec.srv6:
            return {}
        ports = [it.source for it in self.links if it.target.device not in self.hosts
                 and (it.source.device in self.hosts or self.spec.cables > 1)]
        return {str(it): number for number, it in enumerate([*self.switch_tiers, *ports], 0x100)}

    def _cable_hosts(self) -> None:
        spec = self.spec
        for index, host in enumerate(self.hosts):
            for rail in range(spec.rails):
                # The VM's hosts share one namespace, so their NICs are numbered across hosts.
                number = index * spec.rails + rail if spec.vm else rail
                interface = f"eth{number}"
                name = rdma_device(interface) if spec.vm and not spec.netdev_names else interface
                leaf = f"leaf-{index // spec.hosts_per_leaf * spec.rails + rail}"
                self._connect(Port(host, name, interface, self._address(0)), leaf, tier=1)

    def _cable_leaves(self) -> None:
        spec = self.spec
        for leaf in range(spec.groups * spec.rails):
            own = leaf % spec.rails if spec.srv6 else leaf // spec.rails if spec.tiers == 3 else 0
            for spine in range(own * spec.spines, (own + 1) * spec.spines):
                for _ in range(spec.cables):
                    uplink = self._switch_port(f"leaf-{leaf}", upward=True)
                    self._connect(uplink, f"spine-{spine}", tier=2)

    def _cable_spines(self) -> None:
        spec = self.spec
        for spine in range(spec.groups * spec.spines):
            plane = spine % spec.spines
            for core in range(plane * spec.cores, (plane + 1) * spec.cores):
                uplink = self._switch_port(f"spine-{spine}", upward=True)
                self._connect(uplink, f"core-{core}", tier=3)

    def _connect(self, lower: Port, switch: str, tier: int) -> None:
        self.switch_tiers[switch] = tier
        self.cables.append(Link(lower, self._switch_port(switch, upward=False)))

    def _switch_port(self, switch: str, upward: bool) -> Port:
        count = self._ports_used[switch, upward] = self._ports_used.get((switch, upward), 0) + 1
        name = f"swp{count + (LEAF_HOST_PORTS if upward else 0)}"
        return Port(switch, name, name, self._address(0 if upward else 1))

    def _address(self, end: int) -> str:
        """An end of the next cable. The network's first pair is special in IPv6, so skip it."""
        return str(self.network[2 * (len(self.cables) + 1) + end])


def rdma_device(interface: str) -> str:
    """The Soft-RoCE device on a host's interface in the VM."""
    return "rxe" + interface.removeprefix("eth")
