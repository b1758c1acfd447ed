"""The record of what has been promised, and what breaks a promise."""

import re
import subprocess
from pathlib import Path

from . import Surface

RECORD = "tests/compat/surface.txt"
MANUAL = "docs/compatibility.md"


def lines_of(surface: Surface) -> set[str]:
    return {f"{key}: {value}" if value else key for key, value in surface.items()}


def read_promises(root: Path) -> set[str]:
    """Every line that the record has ever had, so that taking one out of it changes nothing."""
    path = root / RECORD
    lines = path.read_text().splitlines() if path.exists() else []
    if (root / ".git").exists():
        history = subprocess.run(
            ["git", "-C", root, "log", "--full-history", "-m", "--format=", "--patch",
             "--unified=0", "--no-color", "--no-ext-diff", "--text", "--", RECORD],
            check=True, capture_output=True, text=True).stdout
        lines += re.findall(r"^\+([a-z].*)", history, re.M)
    return set(filter(None, lines))


def read_withdrawn(root: Path) -> set[str]:
    """The lines in the manual's table of deliberate breaks. Each must say what to do instead."""
    section = (root / MANUAL).read_text().partition("\n## Deliberate breaks\n")[2]
    return set(re.findall(r"^\| `(.+?)` \| *[^ |]", section.partition("\n## ")[0], re.M))


def _keeps(key: str, promised: str, now: str) -> bool:
    if key.endswith(" needs"):
        return set(now.split()) <= set(promised.split())
    old, new = (re.fullmatch(r"from (\S+) to (\S+)", it) for it in (promised, now))
    if old and new:
        return float(new[1]) <= float(old[1]) and float(new[2]) >= float(old[2])
    return promised == now


def find_breaks(promises: set[str], surface: Surface) -> list[str]:
    breaks = []
    for line in sorted(promises):
        key, _, promised = line.partition(": ")
        if key not in surface:
            breaks.append(f"`{line}` is gone")
        elif not _keeps(key, promised, surface[key]):
            breaks.append(f"`{line}` is now '{surface[key]}'")
    return breaks


def judge(root: Path, surface: Surface, add: bool) -> tuple[list[str], int]:
    """What is broken, and how many lines are new. With `add` and no break, those are recorded."""
    promises = read_promises(root) - read_withdrawn(root)
    breaks = find_breaks(promises, surface)
    if add and not breaks:
        (root / RECORD).write_text("".join(f"{it}\n" for it in sorted(lines_of(surface))))
    return breaks, len(lines_of(surface) - promises)
