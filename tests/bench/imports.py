#!/usr/bin/env python3
"""The time and memory that `fabricscope topology import` takes, by format and size.

Each figure is of the whole process, and the best of several runs. The last column is the time that
`fabricscope-collector --check-config` takes to load the output.
Exits 1 unless every format imports the largest fabric in 3 s, with no more than twice the CPU and
memory per cable that it needs for a quarter of it.
"""

import argparse
import ipaddress
import os
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable, Iterator
from concurrent.futures import ProcessPoolExecutor
from dataclasses import dataclass
from pathlib import Path

_CHECKOUT = Path(__file__).resolve().parents[2]
sys.dont_write_bytecode = True
sys.path.insert(0, str(_CHECKOUT / "deploy/lab"))

from fabriclab import Spec  # noqa: E402
from fabriclab.daemons import program  # noqa: E402

_SIZES = (16_384, 65_536, 262_144)
_LIMIT_S = 3
_Cable = tuple[str, str, str, str]


def _cables(count: int) -> Iterator[_Cable]:
    """Hosts with 8 rails, under leaves with 32 ports down and 32 up."""
    for nic in range(count // 2):
        host, rail = divmod(nic, 8)
        yield f"gpu-{host:05}", f"mlx5_{rail}", f"leaf-{host // 32 * 8 + rail}", f"swp{host % 32}"
    for uplink in range(count // 2):
        leaf, port = divmod(uplink, 32)
        spine = leaf // 64 * 32 + port
        yield f"leaf-{leaf}", f"swp{32 + port}", f"spine-{spine}", f"swp{leaf % 64}"


def _sheet(count: int, both_ends: bool = False) -> Iterator[str]:
    yield "a_device,a_port,a_role,a_address,b_device,b_port,b_role,b_address,speed_gbps,label\n"
    for number, (a, a_port, b, b_port) in enumerate(_cables(count)):
        address = ipaddress.IPv4Address("10.0.0.0") + 2 * number
        near = f"{a},{a_port},{'host' if a.startswith('gpu') else 'switch'},{address}"
        far = f"{b},{b_port},switch,{address + 1}"
        yield f"{near},{far},400,C-{number}\n"
        if both_ends:
            yield f"{far},{near},400,C-{number}\n"


def _netbox(count: int) -> Iterator[str]:
    yield "ID,Label,Device A,Termination A,Device B,Termination B,Status\n"
    for number, cable in enumerate(_cables(count)):
        yield f"{number},C-{number},{','.join(cable)},Connected\n"


def _graphviz(count: int) -> Iterator[str]:
    yield "graph fabric {\n"
    for a, a_port, b, b_port in _cables(count):
        yield f'  "{a}":"{a_port}" -- "{b}":"{b_port}"\n'
    yield "}\n"


def _ibnetdiscover(count: int) -> Iterator[str]:
    guids: dict[str, str] = {}
    records: dict[str, list[str]] = {}
    for cable in _cables(count):
        # Each adapter is a node of its own, and a switch's ports count from 1.
        ends = [(f"{name} {port}", 1) if name.startswith("gpu") else (name, int(port[3:]) + 1)
                for name, port in (cable[:2], cable[2:])]
        for (node, number), (far, far_number) in (ends, ends[::-1]):
            guid = guids.setdefault(far, f"{'H' if ' ' in far else 'S'}-{len(guids) + 1:016x}")
            records.setdefault(node, []).append(
                f'[{number}]\t"{guid}"[{far_number}]\t\t# "{far}" lid 1 4xNDR\n')
    for node, ports in records.items():
        kind = "Ca\t1" if " " in node else "Switch\t64"
        yield f'\n{kind} "{guids[node]}"\t\t# "{node}"\n'
        yield from ports


def _own(count: int) -> Iterator[str]:
    yield "version: 1\ndevices:\n"
    for name in dict.fromkeys(name for cable in _cables(count) for name in cable[::2]):
        yield f"  - {{name: {name}, role: {'host' if name.startswith('gpu') else 'switch'}}}\n"
    yield "links:\n"
    for a, a_port, b, b_port in _cables(count):
        yield f"  - {{a: {{device: {a}, port: {a_port}}}, b: {{device: {b}, port: {b_port}}}}}\n"


_FORMATS: dict[str, Callable[[int], Iterator[str]]] = {
    "sheet": _sheet, "sheet-both-ends": lambda count: _sheet(count, both_ends=True),
    "netbox": _netbox, "graphviz": _graphviz, "ibnetdiscover": _ibnetdiscover, "fabricscope": _own}


@dataclass(frozen=True, order=True)
class Cost:
    wall_s: float
    cpu_s: float
    peak_mib: float


def _measure(command: list[str], output: Path, expected: str = "") -> Cost:
    with output.open("wb") as stdout, tempfile.TemporaryFile("w+") as stderr:
        started = time.monotonic()
        process = subprocess.Popen(command, stdout=stdout, stderr=stderr)
        _, process.returncode, usage = os.wait4(process.pid, 0)
        wall_s = time.monotonic() - started
        stderr.seek(0)
        said = stderr.read()
    if process.returncode != 0 or expected not in said:
        sys.exit(f"{' '.join(command)}: {said}")
    return Cost(wall_s, usage.ru_utime + usage.ru_stime, usage.ru_maxrss / 1024)


def _write(name: str, size: int, path: Path) -> None:
    with path.open("w") as file:
        file.writelines(_FORMATS[name](size))


def _measure_format(name: str, runs: int, folder: Path) -> bool:
    source, output = folder / "input", folder / "fabric.yaml"
    costs = []
    for size in _SIZES:
        # Apart, since a child's peak memory would begin at this process's.
        with ProcessPoolExecutor(1) as pool:
            pool.submit(_write, name, size, source).result()
        command = [str(program(Spec(), "fabricscope")), "topology", "import", str(source)]
        cost = min(_measure(command, output, f" {size:,} cables") for _ in range(runs))
        load = _measure([str(program(Spec(), "fabricscope-collector")), "--check-config",
                         "--topology", str(output)], folder / "checked")
        print(f"| {name} | {size:,} | {cost.wall_s:.2f} | {cost.cpu_s:.2f} | {cost.peak_mib:.0f} "
              f"| {load.wall_s:.2f} |", flush=True)
        costs.append(cost)
    quarter, whole = costs[-2:]
    return (whole.wall_s <= _LIMIT_S and whole.cpu_s <= 8 * quarter.cpu_s
            and whole.peak_mib <= 8 * quarter.peak_mib)


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__,
                                     formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--format", action="append", choices=_FORMATS, help="only this one")
    parser.add_argument("--runs", type=int, default=3)
    options = parser.parse_args()
    print("| Input | Cables | Wall, s | CPU, s | Peak, MiB | Collector's check, s |")
    print("| --- | ---: | ---: | ---: | ---: | ---: |")
    with tempfile.TemporaryDirectory() as folder:
        missed = [name for name in options.format or _FORMATS
                  if not _measure_format(name, options.runs, Path(folder))]
    if missed:
        print(f"too slow, or not linear: {', '.join(missed)}", file=sys.stderr)
    return 1 if missed else 0


if __name__ == "__main__":
    sys.exit(main())
