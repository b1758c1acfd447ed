#!/usr/bin/env python3
"""The CPU that a probe costs the agent, Debian's fping, and a bare send-and-answer loop.

All run at once on each host of a lab, from 8 NICs at the default rate, and are measured as whole
processes, in user and kernel mode. The cost is that of all hosts over the probes answered, so it
holds both ends. Exits 1 if the agent costs more than fping or than twice a loop with one or eight
probes to a wake-up, or has been over 32 MB resident.
"""

import argparse
import json
import re
import shutil
import sys
import time
from collections.abc import Callable
from pathlib import Path

_CHECKOUT = Path(__file__).resolve().parents[2]
sys.dont_write_bytecode = True
sys.path[:0] = [str(_CHECKOUT / "deploy/lab"), str(_CHECKOUT / "tests")]

from e2e.metrics import by_label  # noqa: E402
from e2e.scenario import tool  # noqa: E402
from fabriclab import Lab, LabError, Spec  # noqa: E402
from fabriclab.fabric import Port  # noqa: E402
from fabriclab.lab import Json  # noqa: E402
from fabriclab.supervisor import DIRECTORY  # noqa: E402

_RAILS = 8
_PER_SECOND = 50 * _RAILS
# The agent's smallest size. It also sends 1,024 bytes and the MTU, and pays for that.
_BYTES = 128
_MOST_RESIDENT_BYTES = 32e6
_MARGIN_S = 3
_AGENT = "fabricscope-agent"
_LOOPS = {"bare loop, one probe a wake-up": (7601, 1), "bare loop, eight a wake-up": (7608, 8),
          "bare loop, sixteen a wake-up": (7616, 16)}
# The target is set against the first two. The third keeps the agent's own beat.
_TARGET_LOOPS = list(_LOOPS)[:2]


def _pairs(lab: Lab, host: str) -> list[tuple[Port, Port]]:
    """Each NIC to one on every other host. As with agents, an eighth stay under their leaf."""
    nics = {(link.source.device, int(link.source.interface.removeprefix("eth"))): link
            for link in lab.fabric.nic_links()}
    pairs = []
    for (peer, rail), far in nics.items():
        near = nics[host, rail]
        if near.target.device == far.target.device and rail >= 3:
            near = nics[host, 3 + (rail - 2) % (_RAILS - 3)]
        if peer != host:
            pairs.append((near.source, far.source))
    return pairs


def _start_rivals(lab: Lab, host: str, seconds: int) -> None:
    pairs = _pairs(lab, host)
    # One fping cannot choose a NIC for each target, so routes do. The others bind their sources.
    gateways = {link.source: link.target.address for link in lab.fabric.nic_links()}
    lab.sandbox.check(host, ["ip", "-batch", "-"], "".join(
        f"route add {far.address} via {gateways[near]} src {near.address}\n"
        for near, far in pairs))
    commands = {"fping": ["fping", "--quiet", f"--size={_BYTES}",
                          f"--interval={900 / _PER_SECOND}",
                          f"--period={1000 * len(pairs) / _PER_SECOND}",
                          f"--count={seconds * _PER_SECOND // len(pairs)}",
                          *(far.address for _, far in pairs)]}
    for name, (port, batch) in _LOOPS.items():
        commands[name] = [str(Path(lab.spec.bin_dir).parent / "tests/bare_loop"),
                          *map(str, (port, _PER_SECOND, batch, seconds, _BYTES)),
                          *(f"{near.address}={far.address}" for near, far in pairs)]
    for name, argv in commands.items():
        lab.sandbox.spawn(f"{name} {host}", host, argv, f"{DIRECTORY}/{name} {host}.log")


def _answers_to_rival(lab: Lab, name: str) -> int:
    total = 0
    for host in lab.fabric.hosts:
        lab.sandbox.wait(f"{name} {host}", 120)
        text = lab.sandbox.read(f"{DIRECTORY}/{name} {host}.log")
        counts = re.findall(r"%loss = \d+/(\d+)/" if name == "fping" else r"^(\d+)$", text, re.M)
        if not counts:
            raise LabError(f"{name} failed: {text}")
        total += sum(map(int, counts))
    return total


def _answers_to_agents(lab: Lab) -> float:
    return sum(sum(by_label(lab.daemons.get(host, "/metrics")[1],
                            "fabricscope_agent_answers_received_total", "port").values())
               for host in lab.fabric.hosts)


def _usage(lab: Lab) -> Json:
    return dict(json.loads(lab.sandbox.check(None, tool("usage"))))


def _cores(before: Json, after: Json, wanted: Callable[[list[str]], bool]) -> float:
    return float(sum(it["cpu_s"] - before["processes"][pid]["cpu_s"]
                     for pid, it in after["processes"].items() if wanted(it["argv"]))
                 / (after["at_s"] - before["at_s"]))


def _is_agent(argv: list[str]) -> bool:
    return argv[0].endswith(_AGENT)


def measure(lab: Lab, seconds: int) -> tuple[dict[str, tuple[float, float]], int]:
    """Each program's answered probes a second and cores, and the agents' peak memory."""
    lasts_s = seconds + 2 * _MARGIN_S
    for host in lab.fabric.hosts:
        _start_rivals(lab, host, lasts_s)
    answers, began = _answers_to_agents(lab), time.monotonic()
    time.sleep(1)
    before = _usage(lab)
    time.sleep(seconds)
    after = _usage(lab)
    rate = (_answers_to_agents(lab) - answers) / (time.monotonic() - began)
    results = {_AGENT: (rate, _cores(before, after, _is_agent))}
    for name, (port, _) in _LOOPS.items():
        results[name] = (_answers_to_rival(lab, name) / lasts_s,
                         _cores(before, after, lambda argv: argv[1:2] == [str(port)]))
    results["fping"] = (_answers_to_rival(lab, "fping") / lasts_s,
                        _cores(before, after, lambda argv: argv[0] == "fping"))
    return results, max(it["peak_bytes"] for it in after["processes"].values()
                        if _is_agent(it["argv"]))


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__,
                                     formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--seconds", type=int, default=60, metavar="N", help="(default: 60)")
    options = parser.parse_args()
    if not 1 <= options.seconds <= 3600:
        parser.error("--seconds must be from 1 to 3600")
    if shutil.which("fping") is None:
        raise LabError("there is no fping; run `deploy/packages bench`")
    with Lab.start(Spec(rails=_RAILS, tls=True, snmp=False)) as lab:
        lab.wait_until_warm()
        results, peak_bytes = measure(lab, options.seconds)
        status = lab.query("status")
        stamps = {nic["timestamps"] for agent in status["agents"] for nic in agent["nics"]}
    costs = {name: cores / rate * 1e6 for name, (rate, cores) in results.items()}
    print("| Program | Probes a second, a host | CPU per probe, us | The agent's, over this |")
    print("| --- | --- | --- | --- |")
    for name, (rate, _) in results.items():
        print(f"| {name} | {rate / lab.spec.hosts:.0f} | {costs[name]:.1f} "
              f"| {costs[_AGENT] / costs[name]:.2f} |")
    print(f"\nThe agents' peak: {peak_bytes / 1e6:.1f} MB resident. Timestamps: "
          f"{', '.join(sorted(stamps))}. Probes lost: {status['probes_lost']}.")
    limit = min(costs["fping"], *(2 * costs[name] for name in _TARGET_LOOPS))
    return int(costs[_AGENT] > limit or peak_bytes >= _MOST_RESIDENT_BYTES)


if __name__ == "__main__":
    try:
        sys.exit(main())
    except LabError as error:
        sys.exit(f"probe_cost: {error}")
