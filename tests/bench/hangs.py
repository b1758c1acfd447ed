#!/usr/bin/env python3
"""The time and memory that `fabricscope job diagnose` takes over flight recorder dumps.

The job has 8-way tensor, 8-way pipeline and data parallelism. One rank stops in its own code and
another loses its GPU. Every dump lists all ranks of the world group, as PyTorch's do.
Each figure is of the whole process, and the best of several runs. The largest case needs 2 GB in
the temporary folder. Exits 1 unless every case names those two ranks, in 10 s and 1 GB.
"""

import argparse
import json
import os
import pickle
import subprocess
import sys
import tempfile
import time
from concurrent.futures import ProcessPoolExecutor
from functools import cache
from pathlib import Path

_CHECKOUT = Path(__file__).resolve().parents[2]
sys.dont_write_bytecode = True
sys.path.insert(0, str(_CHECKOUT / "deploy/lab"))

from fabriclab import Spec  # noqa: E402
from fabriclab.daemons import program  # noqa: E402

_WAYS = 8
_SEQ = 5000
# Ranks, finished entries in each dump, encoding.
_CASES = ((16_384, 0, "pickle"), (16_384, 0, "json"), (512, 1988, "pickle"), (512, 1988, "json"))


def _faulty(size: int) -> tuple[int, int]:
    """The rank that stops in its own code, and the one that loses its GPU."""
    return size // 2 + 3, size // 2 + 21


@cache
def _listed(ranks: range) -> str:
    return str(list(ranks))


def _operations(rank: int, size: int, finished: int) -> list[tuple[int, str, int, bool]]:
    """Each is a pg_id, a name, a number and whether it finished."""
    stopped, lost = _faulty(size)
    stage = rank // (size // _WAYS)
    history = [(1, "all_reduce", seq, True) for seq in range(_SEQ - finished, _SEQ)]
    if rank == stopped:
        return history
    waits = [(1, "all_reduce", _SEQ + i, False) for i in range(10)]
    waits.append((3, "_reduce_scatter_base", 40, False))
    if rank == lost:
        waits = [(1, "all_reduce", _SEQ - i, False) for i in (2, 1)] + waits
        return history[:-2] + waits
    if stage != _WAYS // 2:
        peer = stage + (1 if stage < _WAYS // 2 else -1)
        return history + [(2, f"recv {stage}<-{peer}", 70, False)] + waits
    if rank // _WAYS in (stopped // _WAYS, lost // _WAYS):
        return history + waits
    return history + [(1, "all_reduce", _SEQ + 9, True)] * (finished > 0) + waits[-1:]


def _dump(rank: int, size: int, finished: int) -> dict[str, object]:
    per_stage = size // _WAYS
    host, stage = rank // _WAYS * _WAYS, rank // per_stage * per_stage
    groups = [("0", "default_pg", range(size)),
              (f"{1 + host}", "TENSOR_PARALLEL", range(host, host + _WAYS)),
              (f"{size + 1 + rank % per_stage}", "PIPELINE",
               range(rank % per_stage, size, per_stage)),
              (f"{2 * size + stage + rank % _WAYS}", "DATA_PARALLEL",
               range(stage + rank % _WAYS, stage + per_stage, _WAYS))]
    counters = {0: [12, 12], 1: [_SEQ - 1, _SEQ - 1], 2: [69, 69], 3: [39, 39]}
    entries = []
    for record, (pg_id, name, seq, done) in enumerate(_operations(rank, size, finished)):
        counters[pg_id] = [seq, seq if done else min(counters[pg_id][1], seq - 1)]
        entries.append({
            "record_id": 90_000 + record, "pg_id": pg_id, "process_group": groups[pg_id][:2],
            "thread_name": "python3", "thread_id": "23456244340032", "op_id": seq,
            "collective_seq_id": 0 if pg_id == 2 else seq, "p2p_seq_id": seq if pg_id == 2 else 0,
            "profiling_name": f"nccl:{name}", "time_created_ns": 1_758_610_505 * 10**9 + record,
            "input_sizes": [[4096, _WAYS, 5120]], "input_dtypes": ["BFloat16"],
            "output_sizes": [[4096, _WAYS, 5120]], "output_dtypes": ["BFloat16"],
            "state": "completed" if done else "scheduled", "time_discovered_started_ns": 0,
            "time_discovered_completed_ns": 1_758_610_506 * 10**9 if done else 0,
            "retired": done, "timeout_ms": 600_000, "is_p2p": pg_id == 2})
    return {"version": "2.9", "entries": entries,
            "pg_config": {name: {"name": name, "desc": description, "ranks": _listed(ranks)}
                          for name, description, ranks in groups},
            "pg_status": {str(pg_id): {"last_enqueued_collective": enqueued,
                                       "last_started_collective": -1,
                                       "last_completed_collective": completed}
                          for pg_id, (enqueued, completed) in counters.items()}}


def _write(folder: Path, size: int, finished: int, encoding: str) -> int:
    written = 0
    for rank in range(size):
        dump = _dump(rank, size, finished)
        data = json.dumps(dump).encode() if encoding == "json" else pickle.dumps(dump, 2)
        written += (folder / f"trace_{rank}").write_bytes(data)
    return written


def _measure(folder: str) -> tuple[float, float, float, list[int]]:
    started = time.monotonic()
    command = [str(program(Spec(), "fabricscope")), "job", "diagnose", folder, "--json"]
    with tempfile.TemporaryFile() as output:
        process = subprocess.Popen(command, stdout=output)
        _, process.returncode, usage = os.wait4(process.pid, 0)
        wall_s = time.monotonic() - started
        output.seek(0)
        culprits = sorted(json.load(output)["culprit_ranks"])
    return wall_s, usage.ru_utime + usage.ru_stime, usage.ru_maxrss / 1024, culprits


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__,
                                     formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--runs", type=int, default=3)
    options = parser.parse_args()
    print("| Dumps | Entries in most | Encoding | MB | Wall, s | CPU, s | Peak, MiB | Culprits |")
    print("| --- | --- | --- | --- | --- | --- | --- | --- |")
    passed = True
    for size, finished, encoding in _CASES:
        with tempfile.TemporaryDirectory() as folder:
            # Apart, since a child's peak memory would begin at this process's.
            with ProcessPoolExecutor(1) as pool:
                written = pool.submit(_write, Path(folder), size, finished, encoding).result()
            wall_s, cpu_s, peak_mib, culprits = min(_measure(folder) for _ in range(options.runs))
        right = culprits == list(_faulty(size))
        print(f"| {size:,} | {len(_operations(0, size, finished)):,} | {encoding} "
              f"| {written / 1e6:,.0f} | {wall_s:.1f} | {cpu_s:.1f} | {peak_mib:.0f} "
              f"| {'right' if right else culprits[:8]} |", flush=True)
        passed &= right and wall_s <= 10 and peak_mib * 2**20 <= 1e9
    return 0 if passed else 1


if __name__ == "__main__":
    sys.exit(main())
