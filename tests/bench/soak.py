#!/usr/bin/env python3
"""Runs the real daemons under load, with a faulty link now and then, and watches them for growth.

After the warm-up, the run is cut in three. Memory or descriptors have grown if the median of the
last third exceeds that of the first by more than is allowed. That or a lost report exits with 1.
"""

import argparse
import json
import statistics
import sys
import tempfile
import time
from pathlib import Path

ROOT = Path(__file__).resolve().parents[2]
sys.path[:0] = [str(ROOT / "tests"), str(ROOT / "deploy" / "lab")]
sys.dont_write_bytecode = True

from e2e.loaded import Load, Rig  # noqa: E402

SAMPLE_EVERY_S = 5
QUERIES = ("/metrics", "/v1/status", "/v1/incidents", "/v1/triage?subject=gpu-%5B01-08%5D")
# The greater of the two.
ALLOWED_SHARE = 0.05
ALLOWED = {"MB": 1.0, "descriptors": 2.0}


def watch(rig: Rig, minutes: float) -> dict[tuple[str, str], list[float]]:
    """Each sample comes with a scrape of each daemon and an operator's queries."""
    samples: dict[tuple[str, str], list[float]] = {}
    end = time.monotonic() + 60 * minutes
    while time.monotonic() < end:
        time.sleep(SAMPLE_EVERY_S)
        for daemon in rig.daemons:
            daemon.require_running()
            samples.setdefault((daemon.name, "MB"), []).append(daemon.megabytes())
            samples.setdefault((daemon.name, "descriptors"), []).append(daemon.descriptors())
            for path in QUERIES if daemon is rig.analyzer else QUERIES[:1]:
                rig.get(daemon, path)
    return samples


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--minutes", type=float, default=60)
    parser.add_argument("--warm-up", type=float, default=15, help="minutes of those, not judged")
    parser.add_argument("--agents", type=int, default=256, help="modelled, beside two real ones")
    options = parser.parse_args()
    load = Load(options.agents, generator_flags=["--fault-s=300"])
    with tempfile.TemporaryDirectory() as directory, Rig(Path(directory), load) as rig:
        rig.start()
        watch(rig, options.warm_up)
        samples = watch(rig, options.minutes - options.warm_up)
        cores = sum(it.cpu_s() for it in [*rig.daemons, rig.generator]) / (60 * options.minutes)
        incidents = json.loads(rig.get(rig.analyzer, "/v1/incidents?state=all")[1])["incidents"]
        rig.stop_load()
        found = rig.audit()
    is_sound = found["acknowledged"] > 0 and found["lost"] + found["twice"] + found["altered"] == 0
    print("| Daemon | Of | First third | Second | Last | Most | |\n|" + " --- |" * 7)
    for (name, unit), values in samples.items():
        third = len(values) // 3
        medians = [statistics.median(values[at * third:(at + 1) * third]) for at in range(3)]
        is_flat = medians[2] - medians[0] <= max(ALLOWED_SHARE * medians[0], ALLOWED[unit])
        is_sound &= is_flat
        figures = " | ".join(f"{it:.1f}" for it in [*medians, max(values)])
        print(f"| {name} | {unit} | {figures} | {'flat' if is_flat else 'GROWS'} |")
    print(f"{len(incidents)} incidents, {cores:.3f} cores in all, and in the log {found}")
    return int(not is_sound)


if __name__ == "__main__":
    sys.exit(main())
