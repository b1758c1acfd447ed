"""The fabric in the kernel: a namespace per device, a veth pair per cable, and routes.

Soft-RoCE works only in the initial namespace, so in the VM all hosts live there, and routing rules
send their traffic to each other through the switches.
"""

import json
import time
from collections import defaultdict
from collections.abc import Sequence
from ipaddress import IPv4Address

from .errors import UsageError
from .fabric import SEGMENT_BLOCK, Fabric, Link, rdma_device
from .routing import switch_routes
from .sandbox import Sandbox
from .segments import home_address, segment_routes
from .supervisor import DIRECTORY

MANAGEMENT_INTERFACE = "mgmt0"
_MANAGEMENT_SERVER = IPv4Address("198.19.0.1")
# Room for RoCE's largest path MTU, 4096, and its headers.
_MTU = 4200
# Kept in the bed, because each `lab` command is a new process.
_CABLES_DOWN = f"{DIRECTORY}/cables_down.json"
_DRAINED = f"{DIRECTORY}/drained.json"
# About what BGP takes to withdraw the routes over a port that has gone down.
_CONVERGENCE_S = 0.5

_EVERY_DEVICE = {
    "net.ipv4.conf.all.rp_filter": "0",
    "net.ipv4.conf.default.rp_filter": "0",
    # Traces need an answer to every packet, from the port by which it came in.
    "net.ipv4.icmp_errors_use_inbound_ifaddr": "1",
    "net.ipv4.icmp_ratelimit": "0",
    "net.ipv4.icmp_ratemask": "0",
}
_EVERY_IPV6_DEVICE = {
    "net.ipv6.icmp.ratelimit": "0",
    "net.ipv6.icmp.ratemask": "",
    "net.ipv6.conf.default.accept_dad": "0",
    "net.ipv6.conf.default.keep_addr_on_down": "1",
}

_SILENCE = """table inet silence {
  chain answers {
    type filter hook output priority 0
    icmp type time-exceeded drop
    icmpv6 type time-exceeded drop
  }
}
"""

_HASH_SEED = "net.ipv4.fib_multipath_hash_seed"
_FIVE_TUPLE = 0x37
# Before Linux 6.11 all switches share a seed, so a leaf's choice of spine would decide the spine's
# choice of cable and leave links idle. Hashing other fields separates the tiers as well: spines
# leave out the protocol and cores the destination port, neither of which varies between flows.
_UNSEEDED_FIELDS = {1: _FIVE_TUPLE, 3: 0x17}
# A flow meets the spines of two pods, so each pod has its own fields, all with the source port.
_UNSEEDED_SPINE_FIELDS = (0x33, 0x36, 0x35, 0x32, 0x31, 0x16, 0x15, 0x12, 0x11, 0x34, 0x30, 0x14)
# No switch has these of its own. They stand for any seed that is given on such a kernel.
_SHARED_FIELDS = 0x13
# The kernel takes 0 for a random seed. Switches' own seeds are above any that may be given.
_MOST_SEED = 65535


class Network:
    def __init__(self, fabric: Fabric, sandbox: Sandbox) -> None:
        self._fabric = fabric
        self._sandbox = sandbox
        self._vm = fabric.spec.vm
        self._family = "ipv6" if fabric.spec.ipv6 else "ipv4"
        self._routes = segment_routes if fabric.spec.srv6 else switch_routes

    def namespace(self, device: str) -> str | None:
        return None if self._vm and device in self._fabric.hosts else device

    def management_address(self, device: str | None = None) -> str:
        """A device's address, or that of the collector, outside the fabric."""
        if self._vm:
            return "127.0.0.1"
        offset = 0 if device is None else 1 + self._fabric.devices.index(device)
        return str(_MANAGEMENT_SERVER + offset)

    def build(self) -> None:
        fabric = self._fabric
        namespaces = [device for device in fabric.devices if self.namespace(device)]
        self._ip(None, [f"netns add {name}" for name in namespaces])
        self._tune([None, *namespaces])

        lines = self._add_cables(fabric.cables)
        for link in fabric.nic_links():
            lines[self.namespace(link.source.device)] += self._nic_rules(link)
        for switch, routes in self._routes(fabric).items():
            lines[switch] += routes
        if self._vm:
            lines[None] += ["rule add pref 300 lookup local", "rule del pref 0"]
        for namespace, batch in lines.items():
            self._ip(namespace, batch)

        if fabric.spec.silent:
            self._sandbox.write(f"{DIRECTORY}/silence.nft", _SILENCE)
            for switch in fabric.switch_tiers:
                self._sandbox.check(switch, ["nft", "--file", f"{DIRECTORY}/silence.nft"])
        if self._vm:
            self._add_rdma_devices()
        else:
            self._add_management_network()

    def replug(self, cables: list[Link]) -> None:
        """Makes the wiring that of `cables`. Routes leave the old cables before these are pulled.

        The veth pairs are made anew, since a moved end would take its port's index along.
        """
        fabric = self._fabric
        old = [cable for cable in fabric.cables if cable not in cables]
        new = [cable for cable in cables if cable not in fabric.cables]
        down = self.cables_down()
        self._route_round([*down, *old])
        for cable in old:
            self._ip(cable.target.device, [f"link delete {cable.target.interface}"])
        fabric.plug(cables)
        for cable in new:
            if cable.source.device in fabric.hosts:
                # The route that the NIC's new leaf had to it, by way of the spines.
                self._ip(cable.target.device, [f"route flush exact {cable.source.address}"])
        for namespace, batch in self._add_cables(new).items():
            self._ip(namespace, batch)
        self._route_round(down)

    def set_nic_up(self, nic: str, up: bool) -> None:
        """Like `ifdown` and `ifup`: the routes that the kernel drops with a NIC come back."""
        link = self._fabric.nic_link(nic)
        change = f"link set {link.source.interface} {'up' if up else 'down'}"
        self._change_nic(link, change, restore_routes=up)

    def cables_down(self) -> list[Link]:
        if not self._sandbox.exists(_CABLES_DOWN):
            return []
        names = json.loads(self._sandbox.read(_CABLES_DOWN))
        return [cable for cable in self._fabric.cables if cable.cable_name in names]

    def set_cable_up(self, name: str, up: bool) -> Link:
        """Takes the carrier from a cable or gives it back, and lets the switches' routes follow."""
        cables = self.cables_of(name)
        if len(cables) != 1:
            raise UsageError(f"{name} has {len(cables)} cables; name one, or one of its ports")
        self.set_cables_up(cables, up)
        return cables[0]

    def set_cables_up(self, cables: list[Link], up: bool) -> None:
        down = [it for it in self.cables_down() if it not in cables] + ([] if up else cables)
        for cable in cables:
            # At the upper end, so that a host sees its carrier go and not its port disabled.
            port = cable.target
            self._ip(port.device, [f"link set {port.interface} {'up' if up else 'down'}"])
        self._sandbox.write(_CABLES_DOWN, json.dumps([it.cable_name for it in down]))
        if any(cable.source.device in self._fabric.switch_tiers for cable in cables):
            time.sleep(_CONVERGENCE_S)
            self._route_round(down)

    def cables_of(self, name: str) -> list[Link]:
        selected = set(self._fabric.select(name))
        return [link for link in self._fabric.cables if {link, link.reverse} & selected]

    def drained(self) -> list[Link]:
        """The cables that are up, and that the recovery hook keeps routes off."""
        return [cable for names in self._drains().values()
                for name in names for cable in self.cables_of(name)]

    def set_drained(self, owner: str, cables: list[str]) -> None:
        self._sandbox.write(_DRAINED, json.dumps({**self._drains(), owner: cables}))
        self._route_round(self.cables_down())

    def _drains(self) -> dict[str, list[str]]:
        if not self._sandbox.exists(_DRAINED):
            return {}
        return dict(json.loads(self._sandbox.read(_DRAINED)))

    def set_nic_addressed(self, nic: str, addressed: bool) -> None:
        """Removes or restores a NIC's address, and with it its RoCE GID."""
        link = self._fabric.nic_link(nic)
        change = self._address(link, "replace" if addressed else "del")
        self._change_nic(link, change, restore_routes=addressed)

    def set_hash_seed(self, switches: Sequence[str], seed: int | None) -> None:
        """Makes the switches hash alike, or with None gives each its own hash back."""
        if seed is not None and not 1 <= seed <= _MOST_SEED:
            raise UsageError(f"the seed is {seed}; use 1 to {_MOST_SEED}")
        for switch in switches:
            if switch not in self._fabric.switch_tiers:
                raise UsageError(f"there is no switch {switch!r}; choose from "
                                 f"{', '.join(self._fabric.switch_tiers)}")
        for switch in switches:
            self._sandbox.sysctl(switch, self._hash_settings(switch, seed))

    def _hash_settings(self, switch: str, seed: int | None = None) -> dict[str, str]:
        fields = f"net.{self._family}.fib_multipath_hash_fields"
        if self._fabric.spec.hash_seeds and self._sandbox.exists(
                "/proc/sys/" + _HASH_SEED.replace(".", "/")):
            own = _MOST_SEED + 1 + self._fabric.devices.index(switch)
            return {fields: str(_FIVE_TUPLE), _HASH_SEED: str(seed or own)}
        if seed:
            return {fields: str(_SHARED_FIELDS)}
        if (tier := self._fabric.switch_tiers[switch]) != 2:
            return {fields: str(_UNSEEDED_FIELDS[tier])}
        pod = int(switch.removeprefix("spine-")) // self._fabric.spec.spines
        return {fields: str(_UNSEEDED_SPINE_FIELDS[pod % len(_UNSEEDED_SPINE_FIELDS)])}

    def _add_cables(self, cables: list[Link]) -> dict[str | None, list[str]]:
        """Returns, by namespace, the lines that bring their ports up."""
        self._ip(None, [f"link add {self._veth_end(cable)} type veth peer "
                        f"{self._veth_end(cable.reverse)}" for cable in cables])
        lines: dict[str | None, list[str]] = defaultdict(lambda: ["link set lo up"])
        for link in (link for cable in cables for link in (cable, cable.reverse)):
            batch = lines[self.namespace(link.source.device)]
            batch += [self._address(link, "add"), f"link set {link.source.interface} up"]
            if self._fabric.spec.ipv6 and not self._fabric.is_planned(link):
                # IPv6 adds its own route to a peer only a while after carrier.
                batch.append(f"route replace {link.target.address} dev {link.source.interface}")
            if link.source.device in self._fabric.hosts:
                batch += self._nic_routes(link)
        return lines

    def _route_round(self, down: list[Link]) -> None:
        for switch, routes in self._routes(self._fabric, [*down, *self.drained()]).items():
            self._ip(switch, routes)

    def _change_nic(self, link: Link, change: str, restore_routes: bool) -> None:
        routes = self._nic_routes(link) if restore_routes else []
        self._ip(self.namespace(link.source.device), [change, *routes])

    def _tune(self, namespaces: Sequence[str | None]) -> None:
        spec = self._fabric.spec
        for namespace in namespaces:
            values = _EVERY_DEVICE | (_EVERY_IPV6_DEVICE if spec.ipv6 else {})
            tier = self._fabric.switch_tiers.get(namespace or "")
            values[f"net.{self._family}.conf.all.forwarding"] = "1" if tier else "0"
            if tier:
                # Under policy 1 the sending socket's hash crosses the veth and decides instead.
                values[f"net.{self._family}.fib_multipath_hash_policy"] = "3"
                values |= self._hash_settings(namespace or "")
            elif self._vm:
                values["net.ipv4.conf.all.accept_local"] = "1"
            self._sandbox.sysctl(namespace, values)

    def _veth_end(self, link: Link) -> str:
        # If both ends have the same index, the kernel takes up to a second to notice carrier.
        index = 100 + self._fabric.ports.index(link.source)
        end = (f"name {link.source.interface} index {index} mtu {_MTU} "
               f"address 02:00:00:00:{index >> 8:02x}:{index & 255:02x}")
        namespace = self.namespace(link.source.device)
        return f"{end} netns {namespace}" if namespace else end

    def _address(self, link: Link, verb: str) -> str:
        """A port keeps its address wherever its cable leads."""
        rest = (f"/{self._fabric.cable_prefix_length}" if self._fabric.is_planned(link)
                else f" peer {link.target.address}")
        return f"address {verb} {link.source.address}{rest} dev {link.source.interface}"

    def _table(self, link: Link) -> int:
        return 1000 + self._fabric.ports.index(link.source) // 2

    def _nic_routes(self, link: Link) -> list[str]:
        srv6 = self._fabric.spec.srv6
        route = (f"route replace {SEGMENT_BLOCK if srv6 else self._fabric.network} "
                 f"via {link.target.address} dev {link.source.interface}")
        # The second serves tools such as ping that choose no source address.
        return [f"{route} table {self._table(link)}", f"{route} metric {self._table(link)}",
                *([home_address(self._fabric, link)] if srv6 else [])]

    def _nic_rules(self, link: Link) -> list[str]:
        """A packet leaves by the NIC whose address it bears, even for an address of this kernel."""
        nic = link.source
        rules = [f"rule add pref 200 from {nic.address} iif lo lookup {self._table(link)}"]
        if self._vm:
            rules.append(f"rule add pref 100 iif {nic.interface} lookup local")
        return rules

    def _add_rdma_devices(self) -> None:
        interfaces = [link.source.interface for link in self._fabric.nic_links()]
        self._sandbox.check(None, ["rdma", "--batch", "-"], "".join(
            f"link add {rdma_device(name)} type rxe netdev {name}\n" for name in interfaces))

    def _add_management_network(self) -> None:
        """A cable from each device to the bed's own namespace, which does not forward."""
        server = self.management_address()
        devices = self._fabric.devices if self._fabric.spec.snmp else self._fabric.hosts
        lines = ["link set lo up"]
        for device in devices:
            lines += [f"link add {device} type veth peer {MANAGEMENT_INTERFACE} netns {device}",
                      f"address add {server} peer {self.management_address(device)} dev {device}",
                      f"link set {device} up"]
        self._ip(None, lines, "ipv4")
        for device in devices:
            address = self.management_address(device)
            self._ip(device, [f"address add {address}/16 dev {MANAGEMENT_INTERFACE}",
                              f"link set {MANAGEMENT_INTERFACE} up"], "ipv4")

    def _ip(self, namespace: str | None, lines: Sequence[str], family: str | None = None) -> None:
        argv = ["ip", "-6" if (family or self._family) == "ipv6" else "-4"]
        argv += ["-netns", namespace] if namespace else []
        self._sandbox.check(None, [*argv, "-batch", "-"], "\n".join(lines) + "\n")
