#!/usr/bin/env python3
"""Runs clang-tidy on every unit of a build, but not on one that has passed before.

A unit is known by the content of all that goes into it, so the cache serves any checkout. The
programs must have been built, for the generated headers.
"""

import functools
import hashlib
import json
import os
import shlex
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

ROOT = Path(__file__).resolve().parent.parent
CACHE = Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache") / "fabricscope" / "tidy"


def output_of(*command: str) -> str:
    return subprocess.run(command, check=True, capture_output=True, text=True).stdout


@functools.cache
def digest(path: Path) -> bytes:
    return hashlib.sha256(path.read_bytes().replace(bytes(ROOT), b"")).digest()


def key_of(build: Path, command: str) -> str:
    words = shlex.split(command)
    at = words.index("-o")
    rule = output_of(*words[:at], *words[at + 2:], "-M")
    inputs = shlex.split(rule.replace("\\\n", " "))[1:]
    key = hashlib.sha256(command.replace(str(ROOT), "").encode())
    key.update(output_of("clang-tidy", "--version").encode() + digest(ROOT / ".clang-tidy"))
    for name in inputs:
        key.update(digest(build / name))
    return key.hexdigest()


def check(build: Path, unit: dict[str, str]) -> bool:
    stamp = CACHE / key_of(build, unit["command"])
    if stamp.exists():
        return True
    # The compiler has had its say on warnings, and Clang's differ.
    run = subprocess.run(
        ["clang-tidy", "--quiet", f"--config-file={ROOT / '.clang-tidy'}", "-p", str(build),
         "--extra-arg=-w", unit["file"]], capture_output=True, text=True)
    if run.returncode == 0:
        stamp.touch()
    else:
        print(run.stdout or run.stderr, flush=True)
    return run.returncode == 0


def main() -> int:
    build = Path(sys.argv[1]).resolve()
    units = json.loads((build / "compile_commands.json").read_text())
    units = [unit for unit in units if "fabricscope_proto.dir" not in unit["command"]]
    CACHE.mkdir(parents=True, exist_ok=True)
    with ThreadPoolExecutor(os.cpu_count()) as pool:
        passed = list(pool.map(functools.partial(check, build), units))
    print(f"clang-tidy: {sum(passed)} of {len(units)} units are clean")
    return 0 if units and all(passed) else 1


if __name__ == "__main__":
    sys.exit(main())
