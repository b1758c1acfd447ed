"""Silent loss on links. Carrier, routes and the sender's counters show nothing."""

import json

from .errors import UsageError
from .fabric import Fabric, Link
from .network import Network
from .sandbox import Sandbox
from .supervisor import DIRECTORY

# Kept in the bed, because each `lab` command is a new process.
_RECORD = f"{DIRECTORY}/faults.json"
_SCALE = 100_000_000


class Faults:
    def __init__(self, fabric: Fabric, network: Network, sandbox: Sandbox) -> None:
        self._fabric = fabric
        self._network = network
        self._sandbox = sandbox

    def active(self) -> dict[str, float]:
        """Percent lost, by link."""
        if not self._sandbox.exists(_RECORD):
            return {}
        return dict(json.loads(self._sandbox.read(_RECORD)))

    def inject(self, name: str, loss_percent: float = 100) -> list[Link]:
        """Drops that share of all frames, ARP included, on the links that `name` selects."""
        if not 100 / _SCALE <= loss_percent <= 100:
            raise UsageError(f"the loss is {loss_percent:g}%; use {100 / _SCALE:f} to 100")
        links = self._fabric.select(name)
        for link in links:
            self._set(link, loss_percent)
        return links

    def heal(self, name: str | None = None) -> list[Link]:
        """Mends the selected links, or all of them, and returns those that were broken."""
        active = self.active()
        selected = self._fabric.links if name is None else self._fabric.select(name)
        links = [link for link in selected if str(link) in active]
        for link in links:
            self._set(link, 0)
        return links

    def _set(self, link: Link, loss_percent: float) -> None:
        # Dropping on the way out would hand the sender an error.
        interface = link.target.interface
        table = f"table netdev loss_{interface}"
        script = f"add {table}\ndelete {table}\n"
        active = self.active()
        active.pop(str(link), None)
        if loss_percent:
            threshold = round(loss_percent / 100 * _SCALE)
            chance = f"numgen random mod {_SCALE} < {threshold}" if threshold < _SCALE else ""
            script += (f"{table} {{\n  chain wire {{\n"
                       f'    type filter hook ingress device "{interface}" priority 0\n'
                       f"    {chance} counter drop\n  }}\n}}\n")
            active[str(link)] = loss_percent
        path = f"{DIRECTORY}/faults/{link.target}.nft"
        self._sandbox.write(path, script)
        self._sandbox.check(self._network.namespace(link.target.device), ["nft", "--file", path])
        self._sandbox.write(_RECORD, json.dumps(active))
