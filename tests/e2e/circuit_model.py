"""Demand between pods, what GLPK makes of it, and the rates that flows get over some circuits."""

import random
import re
import subprocess
import tempfile
import time
from collections import Counter
from collections.abc import Sequence
from pathlib import Path
from typing import Any

from .fair_rates import fair_rates

Json = dict[str, Any]
# Two leaves, and the spine that carries one link of demand between them.
Strand = tuple[int, int, int]


def empty_demand(pods: int, leaves_per_pod: int, spines: int, links: int) -> Json:
    leaves = pods * leaves_per_pod
    return {"pods": pods, "leaves_per_pod": leaves_per_pod, "spines_per_pod": spines,
            "links_per_leaf_spine": links, "demand": [[0] * leaves for _ in range(leaves)]}


def random_demand(dice: random.Random, shape: tuple[int, int, int, int], fill: float = 1,
                  grain: int = 1, within_pods: bool = False) -> Json:
    """Pairs leaves' uplinks off at random, `grain` at a time, until about `fill` are taken."""
    demand = empty_demand(*shape)
    pods, per_pod, spines, links = shape
    ends = [leaf for leaf in range(pods * per_pod) for _ in range(spines * links // grain)
            if dice.random() < fill]
    for _ in range(100):
        dice.shuffle(ends)
        left = ends[len(ends) // 2 * 2:]
        for a, b in zip(ends[::2], ends[1::2]):
            if a == b or (not within_pods and a // per_pod == b // per_pod):
                left += [a, b]
            else:
                demand["demand"][a][b] += grain
                demand["demand"][b][a] += grain
        ends = left
    return demand


def pairs_of(demand: Json) -> dict[tuple[int, int], int]:
    return {(a, b): links for a, row in enumerate(demand["demand"])
            for b, links in enumerate(row) if a < b and links}


def strands_of(plan: Json) -> list[Strand]:
    return [(it["a"], it["b"], it["spine"]) for it in plan["assignments"]
            for _ in range(it["links"])]


def loads_of(strands: Sequence[Strand]) -> Counter[tuple[int, int]]:
    return Counter((leaf, spine) for a, b, spine in strands for leaf in (a, b))


def solve_with_glpk(demand: Json, seconds: int = 60) -> tuple[int | None, float]:
    """The least worst load, or None if time ran out, and the time that glpsol took."""
    spines = range(demand["spines_per_pod"])
    pairs = pairs_of(demand)
    ends: dict[int, list[tuple[int, int]]] = {}
    for pair in pairs:
        for leaf in pair:
            ends.setdefault(leaf, []).append(pair)
    rows = [" + ".join(f"x{a}_{b}_{it}" for it in spines) + f" = {links}"
            for (a, b), links in pairs.items()]
    rows += [" + ".join(f"x{a}_{b}_{it}" for a, b in own) + " - worst <= 0"
             for own in ends.values() for it in spines]
    names = [f"x{a}_{b}_{it}" for a, b in pairs for it in spines]
    with tempfile.TemporaryDirectory() as folder:
        model = Path(folder) / "model.lp"
        model.write_text("\n".join(["Minimize", "load: worst", "Subject To", *rows, "General",
                                    "worst", *names, "End", ""]))
        start = time.monotonic()
        said = subprocess.run(["glpsol", "--lp", model, "--tmlim", str(seconds)], check=True,
                              capture_output=True, text=True, timeout=3 * seconds).stdout
        took = time.monotonic() - start
    if "INTEGER OPTIMAL SOLUTION FOUND" not in said or took > seconds:
        return None, took
    return round(float(re.findall(r"mip = +(\S+)", said)[-1])), took


def pod_totals(demand: Json) -> Json:
    """The demand as a planner that knows nothing of leaves sees it."""
    per_pod = demand["leaves_per_pod"]
    totals = empty_demand(demand["pods"], 1, demand["spines_per_pod"],
                          per_pod * demand["links_per_leaf_spine"])
    for (a, b), links in pairs_of(demand).items():
        if a // per_pod != b // per_pod:
            totals["demand"][a // per_pod][b // per_pod] += links
            totals["demand"][b // per_pod][a // per_pod] += links
    return totals


def steer(dice: random.Random, demand: Json, circuits: Sequence[Json], rounds: int) -> list[Strand]:
    """Gives each link of demand a circuit between its pods: at random, and then for some rounds by
    exchanging two that overload their leaves' links no more for it."""
    per_pod, limit = demand["leaves_per_pod"], demand["links_per_leaf_spine"]
    spines: dict[tuple[int, int], list[int]] = {}
    for it in circuits:
        spines.setdefault((it["pod_a"], it["pod_b"]), []).extend([it["spine"]] * it["links"])
    for free in spines.values():
        dice.shuffle(free)
    strands: list[Strand] = []
    alike: dict[tuple[int, int], list[int]] = {}
    for (a, b), links in pairs_of(demand).items():
        for _ in range(links):
            alike.setdefault((a // per_pod, b // per_pod), []).append(len(strands))
            strands.append((a, b, spines[a // per_pod, b // per_pod].pop()))
    loads = loads_of(strands)

    def move(at: int, to: int) -> int:
        a, b, was = strands[at]
        change = 0
        for leaf in (a, b):
            change -= max(0, loads[leaf, was] - limit)
            loads[leaf, was] -= 1
            loads[leaf, to] += 1
            change += max(0, loads[leaf, to] - limit)
        strands[at] = (a, b, to)
        return change

    for group in list(alike.values()) * rounds:
        for one in group:
            other = dice.choice(group)
            first, second = strands[one][2], strands[other][2]
            if move(one, second) + move(other, first) > 0:
                move(other, second)
                move(one, first)
    return strands


def strand_rates(demand: Json, strands: Sequence[Strand]) -> list[float]:
    """Each strand is one flow, which has a circuit to itself and shares its leaves' links."""
    flows = [(at, (a, spine), (b, spine)) for at, (a, b, spine) in enumerate(strands)]
    return fair_rates(flows, {**dict.fromkeys(range(len(strands)), 1.0),
                              **dict.fromkeys(loads_of(strands), demand["links_per_leaf_spine"])})
