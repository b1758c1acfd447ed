#!/usr/bin/env python3
"""Runs clang-tidy on every unit of a build, but not on one that has passed before.

Nearly all of its time goes on headers, so a plugin keeps the checks out of those of the system, and
batches whose file-local names cannot meet are checked as one. A unit is known by the content of all
that goes into it, so the cache serves any checkout. The programs must have been built, for the
generated headers.
"""

import functools
import hashlib
import json
import os
import re
import shlex
import shutil
import subprocess
import sys
import tempfile
from collections.abc import Iterable
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from pathlib import Path

ROOT = Path(__file__).resolve().parent.parent
CACHE = Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache") / "fabricscope" / "tidy"
PLUGIN = ROOT / ".ci" / "own_code_only.cc"


@dataclass
class Unit:
    file: Path
    flags: list[str]  # that bear on what its text means
    key: str
    # Its namespaces, and main if it has that. None for a file that must be compiled alone.
    scopes: set[str] | None

    @property
    def is_test(self) -> bool:
        return "/tests/" in str(self.file).removeprefix(str(ROOT))


def output_of(*command: str) -> str:
    return subprocess.run(command, check=True, capture_output=True, text=True).stdout


@functools.cache
def digest(path: Path) -> bytes:
    return hashlib.sha256(path.read_bytes().replace(bytes(ROOT), b"")).digest()


@functools.cache
def tool_digest() -> bytes:
    return hashlib.sha256(output_of("clang-tidy", "--version").encode() + digest(PLUGIN)).digest()


@functools.cache
def built_plugin() -> Path:
    path = CACHE / f"{tool_digest().hex()}.so"
    if not path.exists():
        headers = Path(shutil.which("clang-tidy") or "").resolve().parents[1] / "include"
        scratch = path.with_suffix(f".{os.getpid()}")
        subprocess.run(["g++", "-std=c++17", "-shared", "-fPIC", "-w", f"-I{headers}", PLUGIN,
                        "-o", scratch], check=True)
        scratch.rename(path)
    return path


def tidy(text: str, flags: Iterable[str]) -> "subprocess.CompletedProcess[str]":
    with tempfile.NamedTemporaryFile("w", suffix=".cxx") as file:
        file.write(text)
        file.flush()
        # The compiler has had its say on warnings, and Clang's differ.
        return subprocess.run(
            ["clang-tidy", "--quiet", f"--config-file={ROOT / '.clang-tidy'}",
             f"--load={built_plugin()}", file.name, "--", "-w", *flags],
            capture_output=True, text=True)


def read_unit(build: Path, entry: dict[str, str]) -> Unit:
    file, words = Path(entry["file"]), shlex.split(entry["command"])
    command = words[:words.index("-o")]
    rule = output_of(*command, str(file), "-M")
    key = hashlib.sha256(entry["command"].replace(str(ROOT), "").encode())
    key.update(tool_digest() + digest(ROOT / ".clang-tidy"))
    for name in shlex.split(rule.replace("\\\n", " "))[1:]:
        key.update(digest(build / name))
    scopes = None
    if file.parent.name == "Unity":
        sources = re.findall(r'#include "(.*)"', file.read_text())
        text = "".join(Path(it).read_text() for it in sources)
        scopes = set(re.findall(r"^(namespace \w[\w:]*|int main)", text, re.MULTILINE))
    flags = ["-isystem" + word if before == "-isystem" else word
             for before, word in zip(command, command[1:])
             if before == "-isystem" or word.startswith(("-I", "-D", "-std="))]
    return Unit(file, flags, key.hexdigest(), scopes)


def can_join(a: Unit, b: Unit) -> bool:
    return (a.scopes is not None and b.scopes is not None and a.scopes.isdisjoint(b.scopes)
            and a.is_test == b.is_test)


def group(units: list[Unit]) -> list[list[Unit]]:
    groups: list[list[Unit]] = []
    for unit in units:
        fitting = next((it for it in groups if all(can_join(unit, other) for other in it)), None)
        if fitting is None:
            groups.append([unit])
        else:
            fitting.append(unit)
    return sorted(groups, key=len, reverse=True)


def check(units: list[Unit]) -> int:
    """Returns how many are not known to be clean."""
    flags = dict.fromkeys(flag for unit in units for flag in unit.flags)
    run = tidy("".join(f'#include "{unit.file}"\n' for unit in units), flags)
    if run.returncode == 0:
        for unit in units:
            (CACHE / unit.key).touch()
        return 0
    clash = re.search(r".*\[clang-diagnostic-error\]", run.stdout)
    if clash and len(units) > 1:
        print(f"clang-tidy: splitting {len(units)} units, because of {clash[0]}", flush=True)
        return check(units[:len(units) // 2]) + check(units[len(units) // 2:])
    print(run.stdout or run.stderr, flush=True)
    return len(units)


def main() -> int:
    build = Path(sys.argv[1]).resolve()
    entries = [it for it in json.loads((build / "compile_commands.json").read_text())
               if "fabricscope_proto.dir" not in it["command"]]
    CACHE.mkdir(parents=True, exist_ok=True)
    faulty = "#include <string>\nnamespace a { bool b(std::string c) { return c.empty(); } }"
    if "performance-unnecessary-value-param" not in tidy(faulty, []).stdout:
        sys.exit(f"clang-tidy: with {PLUGIN.name} it misses a deliberate fault")
    with ThreadPoolExecutor(os.cpu_count()) as pool:
        units = list(pool.map(functools.partial(read_unit, build), entries))
        groups = group([it for it in units if not (CACHE / it.key).exists()])
        failed = sum(pool.map(check, groups))
    print(f"clang-tidy: {len(units) - failed} of {len(units)} units are clean, "
          f"after {len(groups)} runs")
    return 0 if units and failed == 0 else 1


if __name__ == "__main__":
    sys.exit(main())
