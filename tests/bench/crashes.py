#!/usr/bin/env python3
"""Kills the real daemons at random under load, and then looks for what was acknowledged.

Exits with 1 if a report is lost, stored twice or altered.
"""

import argparse
import json
import random
import sys
import tempfile
import time
from collections import Counter
from contextlib import ExitStack
from pathlib import Path
from statistics import median

ROOT = Path(__file__).resolve().parents[2]
sys.path[:0] = [str(ROOT / "tests"), str(ROOT / "deploy" / "lab")]
sys.dont_write_bytecode = True

from e2e.loaded import CRASH_FLAGS, Load, Process, Rig  # noqa: E402
from fabriclab import clickhouse  # noqa: E402


def kill_owners(rig: Rig, kills: int, seed: int) -> dict[str, int]:
    counts: Counter[str] = Counter()
    takeovers = []
    owners: list[Process] = []

    def has_one_owner() -> bool:
        owners[:] = [it for it in rig.collectors
                     if "fabricscope_collector_owner 1" in rig.get(it, "/metrics")[1]]
        return len(owners) == 1

    rig.wait_for("an owner", has_one_owner)
    for turn in range(kills):
        time.sleep(random.Random(seed + turn).uniform(0, 2))
        counts.update(rig.kill_at_random(1, seed + turn, [owners]))
        since = time.monotonic()
        rig.wait_for("an owner", has_one_owner)
        takeovers.append(time.monotonic() - since)
    print(f"takeovers: {median(takeovers):.1f} s in the median, {max(takeovers):.1f} s at most")
    return counts


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--kills", type=int, default=200)
    parser.add_argument("--agents", type=int, default=32, help="modelled, beside two real ones")
    parser.add_argument("--seed", type=int, default=1)
    parser.add_argument("--collectors", type=int, default=1, help="several share a ClickHouse")
    parser.add_argument("--owners", action="store_true", help="of those, kill each owner in turn")
    options = parser.parse_args()
    with ExitStack() as stack:
        directory = Path(stack.enter_context(tempfile.TemporaryDirectory()))
        config = None
        if options.collectors > 1:
            config = directory / "collector.yaml"
            server = stack.enter_context(clickhouse.running())
            config.write_text(json.dumps({"clickhouse": {"url": server.url}}))
        rig = stack.enter_context(Rig(directory, Load(
            options.agents, collectors=options.collectors, collector_config=config,
            generator_flags=CRASH_FLAGS)))
        rig.start()
        kills = (kill_owners(rig, options.kills, options.seed) if options.owners and config
                 else rig.kill_at_random(options.kills, options.seed))
        rig.stop_load()
        found = rig.audit()
        if config:
            print("owners in turn:", server.ask(
                "SELECT uniqExact(intDiv(segment, 4294967296)) FROM fabricscope.log"))
    print("kills:", ", ".join(f"{count} of {name}" for name, count in sorted(kills.items())))
    print(f"{found['acknowledged']} reports acknowledged, {found['of_other_agents']} of them the "
          f"real agents': {found['lost']} lost, {found['twice']} stored twice, "
          f"{found['altered']} agents' altered")
    return int(found["lost"] + found["twice"] + found["altered"] > 0 or not found["acknowledged"])


if __name__ == "__main__":
    sys.exit(main())
