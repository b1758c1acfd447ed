"""Silent loss on links. Carrier, routes and the sender's counters show nothing."""

import json
from dataclasses import asdict, dataclass

from .errors import UsageError
from .fabric import Fabric, Link
from .network import Network
from .sandbox import Sandbox
from .supervisor import DIRECTORY

# Kept in the bed, because each `lab` command is a new process.
_RECORD = f"{DIRECTORY}/faults.json"
_SCALE = 100_000_000
# Source ports are told apart by their last byte.
_PORT_BUCKETS = 256


@dataclass(frozen=True)
class Fault:
    """Drops `loss_percent` of the frames that meet every condition given; with none, ARP too."""

    loss_percent: float = 100
    larger_than: int | None = None  # bytes of the IP packet
    ports_percent: float | None = None  # of all UDP source ports
    dscp: int | None = None

    def __post_init__(self) -> None:
        for what, value, low, high in (("loss in percent", self.loss_percent, 100 / _SCALE, 100),
                                       ("size", self.larger_than, 0, 65535),
                                       ("percentage of ports", self.ports_percent, 1, 99),
                                       ("DSCP", self.dscp, 0, 63)):
            if value is not None and not low <= value <= high:
                raise UsageError(f"the {what} is {value:g}; use {low:g} to {high:g}")

    def __str__(self) -> str:
        conditions = [text.format(value) for text, value in (
            ("over {} bytes", self.larger_than), ("from {:g}% of source ports", self.ports_percent),
            ("with DSCP {}", self.dscp)) if value is not None]
        loss = f"loses {self.loss_percent:g}%"
        return f"{loss} of packets {' '.join(conditions)}" if conditions else loss

    def rule(self, ipv6: bool) -> str:
        """For nftables."""
        matches = []
        if self.larger_than is not None:
            matches.append(f"meta length > {self.larger_than}")
        if self.ports_percent is not None:
            buckets = round(self.ports_percent / 100 * _PORT_BUCKETS)
            matches.append(f"udp sport & {_PORT_BUCKETS - 1} < {buckets}")
        if self.dscp is not None:
            matches.append(f"{'ip6' if ipv6 else 'ip'} dscp {self.dscp}")
        if (threshold := round(self.loss_percent / 100 * _SCALE)) < _SCALE:
            matches.append(f"numgen random mod {_SCALE} < {threshold}")
        return " ".join([*matches, "counter drop"])


class Faults:
    def __init__(self, fabric: Fabric, network: Network, sandbox: Sandbox) -> None:
        self._fabric = fabric
        self._network = network
        self._sandbox = sandbox

    def active(self) -> dict[str, Fault]:
        """By link."""
        if not self._sandbox.exists(_RECORD):
            return {}
        return {link: Fault(**fault)
                for link, fault in json.loads(self._sandbox.read(_RECORD)).items()}

    def inject(self, name: str, fault: Fault = Fault()) -> list[Link]:
        """Puts the fault on the links that `name` selects, in place of any that they had."""
        links = self._fabric.select(name)
        for link in links:
            self._set(link, fault)
        return links

    def heal(self, name: str | None = None) -> list[Link]:
        """Mends the selected links, or all of them, and returns those that were broken."""
        active = self.active()
        selected = self._fabric.links if name is None else self._fabric.select(name)
        links = [link for link in selected if str(link) in active]
        for link in links:
            self._set(link, None)
        return links

    def dropped(self, link: Link) -> int:
        """The packets that its present fault has dropped."""
        listed = json.loads(self._sandbox.check(
            self._network.namespace(link.target.device),
            ["nft", "--json", "list", "table", "netdev", f"loss_{link.target.interface}"]))
        return sum(step["counter"]["packets"] for it in listed["nftables"] if "rule" in it
                   for step in it["rule"]["expr"] if "counter" in step)

    def _set(self, link: Link, fault: Fault | None) -> None:
        # Dropping on the way out would hand the sender an error.
        interface = link.target.interface
        table = f"table netdev loss_{interface}"
        script = f"add {table}\ndelete {table}\n"
        active = self.active()
        active.pop(str(link), None)
        if fault:
            script += (f"{table} {{\n  chain wire {{\n"
                       f'    type filter hook ingress device "{interface}" priority 0\n'
                       f"    {fault.rule(self._fabric.spec.ipv6)}\n  }}\n}}\n")
            active[str(link)] = fault
        path = f"{DIRECTORY}/faults/{link.target}.nft"
        self._sandbox.write(path, script)
        self._sandbox.check(self._network.namespace(link.target.device), ["nft", "--file", path])
        self._sandbox.write(_RECORD, json.dumps({name: asdict(it) for name, it in active.items()}))
