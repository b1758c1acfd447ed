#!/usr/bin/env python3
"""Holds `fabricscope plan circuits` against GLPK, and against circuits planned from pod totals."""

import argparse
import json
import random
import statistics
import subprocess
import sys
import time
from pathlib import Path

ROOT = Path(__file__).resolve().parents[2]
sys.path[:0] = [str(ROOT / "tests"), str(ROOT / "deploy" / "lab")]
sys.dont_write_bytecode = True

from e2e import circuit_model as model  # noqa: E402
from fabriclab import Spec  # noqa: E402
from fabriclab.daemons import program  # noqa: E402

# Pods, leaves in a pod, spines in a pod, and links between a leaf and a spine.
LADDER = ((4, 4, 4, 2), (4, 4, 8, 2), (4, 6, 8, 2), (4, 8, 8, 2), (6, 8, 8, 2), (8, 8, 8, 2),
          (8, 8, 16, 2), (16, 8, 16, 2))
LARGE = ((8, 16, 16, 2), (32, 16, 32, 1), (32, 32, 32, 2))
SIMULATED = ((4, 8, 8, 2), (8, 8, 8, 2), (16, 8, 8, 2), (16, 16, 16, 2), (16, 8, 16, 1))
STEERING_ROUNDS = 200


def plan(demand: model.Json) -> tuple[model.Json, float]:
    """With the time that the whole program took."""
    text = json.dumps(demand)
    start = time.monotonic()
    done = subprocess.run([program(Spec(), "fabricscope"), "plan", "circuits", "-", "--json"],
                          input=text, capture_output=True, text=True, check=True)
    took = time.monotonic() - start
    return json.loads(done.stdout), took


def against_glpk(dice: random.Random) -> None:
    print("| Shape | Worst load | Time | GLPK's | Its time | Ratio |\n|" + " --- |" * 6)
    misses = 0
    for shape in LADDER + LARGE:
        demand = model.random_demand(dice, shape)
        ours, took = plan(demand)
        row = f"| {shape} | {ours['worst_load']} | {took:.3f} s |"
        if misses < 2 and shape in LADDER:
            best, needed = model.solve_with_glpk(demand)
            misses += best is None
            row += f" {best} | {needed:.1f} s | {needed / took:.0f} |"
        print(row, flush=True)


def against_pod_totals(dice: random.Random, cases: int) -> None:
    print("| Shape | Grain | Mean rate | From pod totals | Gain | The same, unsteered | "
          "Slowest flow | From pod totals |\n|" + " --- |" * 8)
    for shape in SIMULATED:
        for grain in (1, 4):
            means, slowest = [], []
            for _ in range(cases):
                demand = model.random_demand(dice, shape, grain=grain)
                theirs = plan(model.pod_totals(demand))[0]["circuits"]
                rates = [model.strand_rates(demand, strands) for strands in (
                    model.strands_of(plan(demand)[0]),
                    model.steer(dice, demand, theirs, STEERING_ROUNDS),
                    model.steer(dice, demand, theirs, 0))]
                means.append([statistics.mean(it) for it in rates])
                slowest.append([min(it) for it in rates])
            ours, steered, unsteered = map(statistics.mean, zip(*means))
            least = [statistics.mean(it) for it in zip(*slowest)]
            print(f"| {shape} | {grain} | {ours:.3f} | {steered:.3f} | {ours / steered - 1:.1%} | "
                  f"{ours / unsteered - 1:.1%} | {least[0]:.2f} | {least[1]:.2f} |", flush=True)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("what", choices=("glpk", "throughput"))
    parser.add_argument("--seed", type=int, default=1)
    parser.add_argument("--cases", type=int, default=5, help="for each row of throughput")
    options = parser.parse_args()
    if options.what == "glpk":
        against_glpk(random.Random(options.seed))
    else:
        against_pod_totals(random.Random(options.seed), options.cases)


if __name__ == "__main__":
    main()
