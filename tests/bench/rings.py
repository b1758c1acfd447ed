#!/usr/bin/env python3
"""Simulates the rings of `fabricscope plan rings` against unsplit ones, channel by channel."""

import json
import subprocess
import sys
from pathlib import Path

ROOT = Path(__file__).resolve().parents[2]
sys.path[:0] = [str(ROOT / "tests"), str(ROOT / "deploy" / "lab")]
sys.dont_write_bytecode = True

from e2e.ring_model import NODE_TYPES, bus_bandwidth, unsplit_order  # noqa: E402
from fabriclab import Spec  # noqa: E402
from fabriclab.daemons import program  # noqa: E402

HOSTS = [f"gpu-{number:02}" for number in range(16)]


def main() -> None:
    print("| Hosts | Bound by | Unsplit | Logical nodes | Planned | Predicted | Gain |\n|"
          + " --- |" * 7)
    for name, kind in NODE_TYPES.items():
        plan = json.loads(subprocess.run(
            [program(Spec(), "fabricscope"), "plan", "rings", *HOSTS, "--layout", "-", "--json"],
            input=kind.xml(), capture_output=True, text=True, check=True).stdout)
        unsplit = bus_bandwidth(kind, unsplit_order(kind, HOSTS))
        planned = bus_bandwidth(kind, plan["order"])
        print(f"| {name} | {plan['unsplit']['bound_by']} | {unsplit:.0f} | "
              f"{plan['planned']['logical_nodes']} | {planned:.0f} | "
              f"{plan['planned']['bus_gb_per_s']:.0f} | {planned / unsplit - 1:.1%} |")


if __name__ == "__main__":
    main()
