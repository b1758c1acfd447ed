"""What lab to build."""

import os
from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any

from .errors import UsageError

# Host ports take swp1 to swp48 of a leaf, and uplinks follow.
LEAF_HOST_PORTS = 48
TOPOLOGIES = ("file", "none", "sheet")
RECOVERY_MODES = ("off", "dry_run", "approval", "live")

# Far above what one machine can probe, and within the lab's address ranges.
_LIMITS = {"tiers": (2, 3), "hosts": (2, 99), "rails": (1, 8), "spines": (1, 8),
           "hosts_per_leaf": (1, LEAF_HOST_PORTS), "cables": (1, 4), "cores": (1, 8),
           "collectors": (1, 4)}


def default_bin_dir() -> str:
    checkout = Path(__file__).resolve().parents[3]
    return os.path.abspath(os.environ.get("FABRICSCOPE_BIN") or checkout / "build" / "bin")


@dataclass(frozen=True)
class Spec:
    """Hosts come in groups of `hosts_per_leaf`, and each group has one leaf per rail.

    With two tiers all leaves share the spines. With three, each group is a pod with spines of its
    own, and the spines of the same number in every pod share `cores` core switches.
    """

    tiers: int = 2
    hosts: int = 4
    rails: int = 2
    hosts_per_leaf: int = 2
    spines: int = 2
    cables: int = 2  # between each leaf and each of its spines
    cores: int = 2
    ipv6: bool = False
    srv6: bool = False  # each rail is a plane that forwards by segments alone; in the VM
    hash_seeds: bool = True  # off: behave as on a kernel before 6.11
    snmp: bool = True  # snmpd on the switches, and pollers; not in the VM
    lldp: bool = False  # lldpd on every device; not in the VM
    topology: str = "file"  # what the collector is given; a sheet has no addresses
    silent: bool = False  # no switch answers a trace
    labels: Sequence[str] = ()  # for agents, as "HOST=LABEL"; HOST may be a pattern
    swaps: Sequence[Sequence[str]] = ()  # pairs of ports whose plugs are exchanged, in order
    recovery: str = "off"  # the mode of a hook that takes faulty links out of routing
    collectors: int = 1  # several share a ClickHouse; not in the VM
    tls: bool = False  # agents enrol, and the servers take tokens
    vm: bool = False
    netdev_names: bool = False  # in the VM, name host ports by interface instead of RDMA device
    bin_dir: str = field(default_factory=default_bin_dir)

    @staticmethod
    def for_vm(**changes: Any) -> "Spec":
        """A fabric small enough for an emulated CPU."""
        return replace(Spec(vm=True, rails=1), **changes)

    def __post_init__(self) -> None:
        for name, (low, high) in _LIMITS.items():
            value = getattr(self, name)
            if not low <= value <= high:
                raise UsageError(f"--{name.replace('_', '-')} is {value}; use {low} to {high}")
        if self.topology not in TOPOLOGIES:
            raise UsageError(f"--topology is {self.topology!r}; use {', '.join(TOPOLOGIES)}")
        if self.srv6:
            if not self.vm or self.tiers != 2 or self.topology != "file" or self.swaps:
                raise UsageError("--srv6 needs the VM, two tiers, --topology file and no --swap")
            object.__setattr__(self, "ipv6", True)
        if self.vm and self.lldp:
            raise UsageError("the VM's hosts share a namespace, so they cannot each run lldpd")
        if self.vm and self.collectors > 1:
            raise UsageError("the VM has no ClickHouse, so it runs one collector")
        if self.groups == 1 and (self.tiers == 3 or self.rails == 1):
            raise UsageError("no traffic would reach the top tier; use more --hosts or fewer "
                             "--hosts-per-leaf")

    @property
    def groups(self) -> int:
        return -(-self.hosts // self.hosts_per_leaf)
