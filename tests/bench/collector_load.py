#!/usr/bin/env python3
"""Measures one collector on SQLite under modelled agents of 8 NICs.

They have mutual TLS, counters and 1e-5 background loss. A real analyzer reads the log and is asked
for triage meanwhile. All run on loopback, and each one's CPU time is counted apart.
"""

import argparse
import random
import re
import sys
import tempfile
import time
from pathlib import Path

ROOT = Path(__file__).resolve().parents[2]
sys.path[:0] = [str(ROOT / "tests"), str(ROOT / "deploy" / "lab")]
sys.dont_write_bytecode = True

from e2e.loaded import Broken, Load, Rig  # noqa: E402

QUERY_EVERY_S = 0.25
HOSTS_IN_QUERY = 64


def metric(rig: Rig, name: str) -> float:
    scrape = rig.get(rig.collectors[0], "/metrics")[1]
    return sum(map(float, re.findall(rf"^fabricscope_{name}(?:{{.*}})? (\S+)$", scrape, re.M)))


def snapshot(rig: Rig) -> dict[str, float]:
    return {"s": time.monotonic(), "stored": metric(rig, "collector_store_bytes"),
            "reports": metric(rig, "collector_reports_total"), **rig.totals(),
            **{it.name: it.cpu_s() for it in [*rig.daemons, rig.generator]}}


def ask_for_triage(rig: Rig, seconds: float) -> list[float]:
    """A query that has to wait for an earlier one is timed from when it was due. One that
    is still waiting at the end counts with its wait so far."""
    if not rig.load.analyzer:
        time.sleep(seconds)
        return []
    dice = random.Random(1)
    connection = rig.connect(rig.analyzer)
    hosts = min(HOSTS_IN_QUERY, rig.load.agents)
    start = time.monotonic()
    latencies = []
    for turn in range(int(seconds / QUERY_EVERY_S)):
        due = start + turn * QUERY_EVERY_S
        if time.monotonic() > start + seconds:
            latencies.append(time.monotonic() - due)
            continue
        time.sleep(max(0, due - time.monotonic()))
        first = dice.randint(1, rig.load.agents - hosts + 1)
        status, body = rig.ask(
            connection, f"/v1/triage?subject=gpu-%5B{first:02}-{first + hosts - 1:02}%5D")
        if status != 200:
            raise Broken(f"triage answered {status}: {body}")
        latencies.append(time.monotonic() - due)
    return sorted(latencies)


def measure(rig: Rig, seconds: float) -> None:
    before = snapshot(rig)
    latencies = ask_for_triage(rig, seconds)
    after = snapshot(rig)
    step = {key: after[key] - before[key] for key in after}
    flows = metric(rig, "collector_flows") / rig.load.agents
    print(f"{rig.load.agents} agents of {flows:.1f} flows, for {step['s']:.0f} s. Each second:",
          ", ".join(f"{step[it] / step['s']:.0f} {it}"
                    for it in ("reports", "with_loss", "traces", "plans")))
    print(f"{step['shed']:.0f} batches shed, {step['failures']:.0f} calls failed, "
          f"{after['spooled']:.0f} reports under way at the end")
    for it in [*rig.daemons, rig.generator]:
        print(f"{it.name}: {step[it.name] / step['s']:.4f} cores, {it.megabytes():.0f} MB, "
              f"{it.megabytes('VmHWM'):.0f} MB at most, {it.descriptors()} descriptors")
    print(f"stored: {step['stored'] / step['reports'] / flows:.2f} bytes a flow a report, "
          f"{step['stored'] / step['s'] * 3600 / 1e9:.2f} GB an hour")
    if latencies:
        print(f"triage of {len(latencies)} queries:",
              ", ".join(f"{1000 * latencies[int(share * (len(latencies) - 1))]:.0f} ms at "
                        f"{100 * share:.0f}%" for share in (0.5, 0.9, 0.99, 1)))
        print("the analyzer is", "level" if rig.is_ready(rig.analyzer) else "BEHIND")


def restart(rig: Rig) -> None:
    [collector] = rig.collectors
    collector.kill()
    start = time.monotonic()
    collector.start()
    rig.wait_for("the collector", lambda: rig.is_ready(collector), 900)
    print(f"after kill -9: serving in {time.monotonic() - start:.0f} s and "
          f"{collector.cpu_s():.1f} s of CPU")
    # By then every agent has noticed.
    rig.wait_for("the agents", lambda: time.monotonic() > start + 3
                 and rig.totals()["failing"] == 0 and rig.totals()["spooled"] < rig.load.agents / 4,
                 900)
    print(f"all agents back and level in {time.monotonic() - start:.0f} s and "
          f"{collector.cpu_s():.1f} s of CPU, with {collector.megabytes('VmHWM'):.0f} MB at most")


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--agents", type=int, default=1638)
    parser.add_argument("--shape", default="three-tier")
    parser.add_argument("--warm-up", type=float, default=240, help="seconds, for the first traces")
    parser.add_argument("--seconds", type=float, default=600, help="a partition takes 600")
    parser.add_argument("--share-connections", action="store_true",
                        help="one for each agent in place of two, where descriptors are short")
    parser.add_argument("--enrol", action="store_true", help="in place of ready certificates")
    parser.add_argument("--no-analyzer", action="store_true")
    parser.add_argument("--restart", action="store_true", help="then kill it, and time its return")
    parser.add_argument("--audit", action="store_true", help="then look for lost reports")
    options = parser.parse_args()
    load = Load(options.agents, options.shape, real_agents=0, analyzer=not options.no_analyzer,
                generator_flags=[f"--share-connections={options.share_connections:d}",
                                 f"--enrol={options.enrol:d}"])
    with tempfile.TemporaryDirectory() as directory, Rig(Path(directory), load) as rig:
        rig.start()
        time.sleep(options.warm_up)
        measure(rig, options.seconds)
        if options.restart:
            restart(rig)
        if not options.audit:
            return 0
        rig.stop_load()
        found = rig.audit()
    print("in the log:", found)
    return int(found["lost"] + found["twice"] + found["altered"] > 0)


if __name__ == "__main__":
    sys.exit(main())
