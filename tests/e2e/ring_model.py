"""Made-up hosts as NCCL would describe them, and the rates that a ring's channels get on them."""

import math
from collections.abc import Hashable, Sequence
from dataclasses import dataclass
from typing import Any

from .fair_rates import fair_rates

# GB/s that NCCL plans with, for one NVLink.
_NVLINK = {70: 20, 80: 20, 90: 20.6, 100: 40.1}
_BETWEEN_CPUS = 22


@dataclass(frozen=True)
class NodeType:
    """Each NIC shares a PCIe switch with its GPUs, and half of the switches are on each CPU."""

    sm: int
    nvlinks: int  # of a GPU, to NVSwitches
    nics: int
    nic_gbps: int
    pcie_gts: int = 32
    gpus: int = 8

    def xml(self, without_nic: int | None = None) -> str:
        link = f'link_speed="{self.pcie_gts}.0 GT/s PCIe" link_width="16"'
        nvlinks = f'<nvlink target="0000:c0:00.0" count="{self.nvlinks}" tclass="0x068000"/>'
        cpus = [[], []]
        for nic in range(self.nics):
            below = [f'<pci busid="0000:{gpu + 16:02x}:00.0" class="0x030200" {link}>'
                     f'<gpu dev="{gpu}" sm="{self.sm}" rank="{gpu}" gdr="1">'
                     f'{nvlinks if self.nvlinks else ""}</gpu></pci>'
                     for gpu in range(self.gpus) if self.nic_of(gpu) == nic]
            if nic != without_nic:
                below.append(f'<pci busid="0000:{nic + 128:02x}:00.0" class="0x020700" {link}><nic>'
                             f'<net name="mlx5_{nic}" dev="{nic}" speed="{self.nic_gbps * 1000}"/>'
                             '</nic></pci>')
            cpus[2 * nic // self.nics] += [
                f'<pci busid="0000:0{nic}:00.0" class="0x060400" {link}>', *below, "</pci>"]
        return "\n".join(['<system version="1">', *(
            line for number, cpu in enumerate(cpus) for line in [
                f'<cpu numaid="{number}" arch="x86_64" vendor="GenuineIntel" familyid="6" '
                'modelid="143">', *cpu, "</cpu>"]), "</system>", ""])

    def nic_of(self, gpu: int) -> int:
        return gpu * self.nics // self.gpus

    def cpu_of(self, gpu: int) -> int:
        return 2 * self.nic_of(gpu) // self.nics


NODE_TYPES = {
    "V100, 4 x 100G": NodeType(70, 6, 4, 100, 8),
    "A100, 8 x 200G": NodeType(80, 12, 8, 200, 16),
    "A800, 8 x 200G": NodeType(80, 8, 8, 200, 16),
    "H100, 8 x 400G": NodeType(90, 18, 8, 400),
    "H800, 4 x 400G": NodeType(90, 8, 4, 400),
    "H800, 8 x 400G": NodeType(90, 8, 8, 400),
    "B200, 8 x 400G": NodeType(100, 18, 8, 400),
    "6 NVLinks, 8 x 400G": NodeType(90, 6, 8, 400),
    "8 NVLinks, 8 x 800G": NodeType(90, 8, 8, 800, 64),
    "4 NVLinks, 8 x 400G": NodeType(90, 4, 8, 400),
    "4 NVLinks, 8 x 800G": NodeType(90, 4, 8, 800, 64),
    "PCIe only, 2 x 400G": NodeType(90, 0, 2, 400),
    "PCIe only, 4 x 400G": NodeType(90, 0, 4, 400),
}


def _links_within(kind: NodeType, host: str, a: int, b: int) -> list[tuple[Any, ...]]:
    if kind.nvlinks:
        return [("nvlink", host, a, "out"), ("nvlink", host, b, "in")]
    links: list[tuple[Any, ...]] = [("pcie", host, a, "out"), ("pcie", host, b, "in")]
    if kind.nic_of(a) != kind.nic_of(b):
        links += [("pcie", host, "switch", kind.nic_of(a), "out"),
                  ("pcie", host, "switch", kind.nic_of(b), "in")]
    if kind.cpu_of(a) != kind.cpu_of(b):
        links.append(("cpus", host, kind.cpu_of(a)))
    return links


def _links_of_channel(kind: NodeType, order: Sequence[dict[str, Any]], channel: int
                      ) -> list[tuple[Any, ...]]:
    """Over NVLink it enters by each GPU in turn. Over PCIe it takes one way or the other."""
    links = []
    for node in order:
        host, gpus = node["host"], node["gpus"]
        turn = channel % len(gpus)
        gpus = gpus[turn:] + gpus[:turn] if kind.nvlinks else gpus[::-1 if channel % 2 else 1]
        for a, b in zip(gpus, gpus[1:]):
            links += _links_within(kind, host, a, b)
        for gpu, way in ((gpus[0], "in"), (gpus[-1], "out")):
            links += [("pcie", host, gpu, way), ("pcie", host, "nic", kind.nic_of(gpu), way),
                      ("nic", host, kind.nic_of(gpu), way)]
    return links


def bus_bandwidth(kind: NodeType, order: Sequence[dict[str, Any]]) -> float:
    """In GB/s, for logical nodes in the order of a ring. Its channels carry equal parts."""
    count = math.lcm(2, *(len(node["gpus"]) for node in order))
    channels = [_links_of_channel(kind, order, it) for it in range(count)]
    rates = {"nvlink": kind.nvlinks * _NVLINK[kind.sm], "pcie": 1.5 * kind.pcie_gts,
             "nic": kind.nic_gbps / 8, "cpus": _BETWEEN_CPUS}
    capacities: dict[Hashable, float] = {link: rates[link[0]] for it in channels for link in it}
    return count * min(fair_rates(channels, capacities))


def unsplit_order(kind: NodeType, hosts: Sequence[str]) -> list[dict[str, Any]]:
    return [{"host": host, "gpus": list(range(kind.gpus))} for host in hosts]
