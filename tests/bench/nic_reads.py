#!/usr/bin/env python3
"""The CPU that reading NIC counters costs the agent, and Debian's prometheus-node-exporter.

Both read the same sysfs tree, and are measured as whole processes, in user and kernel mode.
  running: each reads the tree and is scraped once a second, with start-up left out
  once:    each starts, reads the tree, gives its text and exits
Exits 1 unless the agent costs less per series both ways.
"""

import argparse
import ctypes
import http.client
import os
import socket
import statistics
import subprocess
import sys
import tempfile
import time
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, suppress
from dataclasses import dataclass
from pathlib import Path

_CHECKOUT = Path(__file__).resolve().parents[2]
sys.dont_write_bytecode = True
sys.path[:0] = [str(_CHECKOUT / "deploy/lab"), str(_CHECKOUT / "tests")]

from e2e.sysfs_tree import add_adapter  # noqa: E402
from fabriclab import LabError, Spec, unpacked  # noqa: E402
from fabriclab.daemons import program  # noqa: E402

# Only series that come from the tree count, though each program pays for its others too.
_OURS = "fabricscope_nic_"
_THEIRS = "node_infiniband_"


@dataclass(frozen=True)
class Cost:
    cpu_s: float  # of one read
    series: int

    @property
    def per_series_us(self) -> float:
        return self.cpu_s / self.series * 1e6


def _series(text: str, prefix: str) -> int:
    return sum(line.startswith(prefix) for line in text.splitlines())


def _free_port() -> int:
    with socket.socket() as holder:
        holder.bind(("127.0.0.1", 0))
        return int(holder.getsockname()[1])


def _cpu_s(pid: int) -> float:
    """Of all its threads, in nanoseconds rather than ticks."""
    clock = ctypes.c_int()
    if ctypes.CDLL(None).clock_getcpuclockid(pid, ctypes.byref(clock)) != 0:
        raise LabError("a program ended while it was measured")
    return time.clock_gettime(clock.value)


@contextmanager
def _running(argv: list[str]) -> Iterator[int]:
    with subprocess.Popen(argv, stderr=subprocess.DEVNULL) as process:
        try:
            yield process.pid
        finally:
            process.kill()


def _scrape(port: int, prefix: str) -> int:
    """The number of series, once there are any. The text is not compressed."""
    for _ in range(4000):
        connection = http.client.HTTPConnection("127.0.0.1", port, timeout=30)
        with suppress(ConnectionError):
            connection.request("GET", "/metrics")
            series = _series(connection.getresponse().read().decode(), prefix)
            connection.close()
            if series:
                return series
        time.sleep(0.005)
    raise LabError(f"no series {prefix}* came from the tree")


def _exporter(tree: Path, port: int) -> list[str]:
    return [str(unpacked.server("prometheus-node-exporter")), f"--path.sysfs={tree}",
            f"--web.listen-address=127.0.0.1:{port}", "--web.disable-exporter-metrics",
            "--collector.disable-defaults", "--collector.infiniband"]


def _agent(tree: Path, *flags: object) -> list[str]:
    return [program(Spec(), "fabricscope-agent"), "--sysfs-root", str(tree), *map(str, flags)]


def measure_once(tree: Path, runs: int) -> tuple[Cost, Cost]:
    ours, theirs = [], []
    for _ in range(runs):
        with subprocess.Popen(_agent(tree, "--once"), stdout=subprocess.PIPE, text=True) as agent:
            assert agent.stdout is not None
            our_series = _series(agent.stdout.read(), _OURS)
            usage = os.wait4(agent.pid, 0)[2]
            ours.append(usage.ru_utime + usage.ru_stime)
        port = _free_port()
        with _running(_exporter(tree, port)) as pid:
            their_series = _scrape(port, _THEIRS)
            theirs.append(_cpu_s(pid))
    return Cost(statistics.median(ours), our_series), Cost(statistics.median(theirs), their_series)


def measure_running(tree: Path, scratch: Path, reads: int) -> tuple[Cost, Cost]:
    """The agent also keeps its accounts and reports to a collector. It has nobody to probe."""
    ports = [f"{port.parents[1].name}/{port.name}"
             for port in sorted(tree.glob("class/infiniband/*/ports/*"))]
    (scratch / "topology.yaml").write_text(
        "version: 1\ndevices: [{name: host, role: host}, {name: leaf, role: switch}]\nlinks:\n"
        + "".join(f"  - {{a: {{device: host, port: {port}}}, b: {{device: leaf, port: p{at}}}}}\n"
                  for at, port in enumerate(ports)))
    (scratch / "agent.yaml").write_text("counter_interval_s: 1\ntransport: udp\n")
    collector, agent, exporter = _free_port(), _free_port(), _free_port()
    with ExitStack() as stack:
        stack.enter_context(_running([
            program(Spec(), "fabricscope-collector"), "--listen", f"127.0.0.1:{collector}",
            "--topology", f"{scratch}/topology.yaml", "--data-dir", f"{scratch}/collector"]))
        sides = [(stack.enter_context(_running(argv)), port, prefix) for argv, port, prefix in (
            (_agent(tree, "--listen", f"127.0.0.1:{agent}", "--name", "host",
                    "--collector", f"http://127.0.0.1:{collector}",
                    "--config", scratch / "agent.yaml", "--data-dir", scratch / "agent"),
             agent, _OURS),
            (_exporter(tree, exporter), exporter, _THEIRS))]

        def scrape_for(seconds: int) -> list[int]:
            began = time.monotonic()
            for second in range(1, seconds + 1):
                series = [_scrape(port, prefix) for _, port, prefix in sides]
                time.sleep(max(0, began + second - time.monotonic()))
            return series

        scrape_for(5)
        before = [_cpu_s(pid) for pid, _, _ in sides]
        series = scrape_for(reads)
        ours, theirs = (Cost((_cpu_s(pid) - start) / reads, count)
                        for (pid, _, _), start, count in zip(sides, before, series))
    return ours, theirs


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__,
                                     formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--sysfs-root", type=Path, metavar="DIR",
                        help="the tree (default: a made-up one of mlx5 adapters)")
    parser.add_argument("--adapters", type=int, default=8, metavar="N", help="of the made-up tree")
    parser.add_argument("--no-hw-counters", action="store_true",
                        help="make it up without hw_counters, which node-exporter does not read")
    parser.add_argument("--reads", type=int, default=30, metavar="N", help="(default: 30)")
    options = parser.parse_args()
    if min(options.adapters, options.reads) < 1:
        parser.error("--adapters and --reads must be at least 1")
    with tempfile.TemporaryDirectory() as folder:
        scratch = Path(folder)
        tree = (options.sysfs_root or scratch / "sys").resolve()
        for number in range(0 if options.sysfs_root else options.adapters):
            add_adapter(tree, f"mlx5_{number}", not options.no_hw_counters)
        results = {"running": measure_running(tree, scratch, options.reads),
                   "once": measure_once(tree, options.reads)}
    print("| Mode | Program | Series | CPU per read, ms | CPU per series, us |")
    print("| --- | --- | --- | --- | --- |")
    for mode, costs in results.items():
        for name, cost in zip(("fabricscope-agent", "node-exporter"), costs):
            print(f"| {mode} | {name} | {cost.series} | {cost.cpu_s * 1e3:.2f} "
                  f"| {cost.per_series_us:.1f} |")
    return int(any(ours.per_series_us >= theirs.per_series_us for ours, theirs in results.values()))


if __name__ == "__main__":
    try:
        sys.exit(main())
    except LabError as error:
        sys.exit(f"nic_reads: {error}")
