"""Fails if anything in the record of the public surface is gone or has changed.

`record` then also writes down what is new. The programs must have been built from these sources.
"""

import argparse
import sys
from pathlib import Path

from . import Surface
from .commands import read_commands
from .config_keys import read_keys
from .metrics import read_metrics
from .protocol import read_messages, read_routes
from .record import MANUAL, RECORD, judge

ROOT = Path(__file__).resolve().parents[3]
_DAEMONS = ("agent", "analyzer", "collector")
_PROGRAMS = ("fabricscope", "fabricscope-hook", *(f"fabricscope-{it}" for it in _DAEMONS))


def read_surface(root: Path, programs: Path) -> Surface:
    surface = read_messages(root) | read_routes(root) | read_metrics(root)
    for name in _PROGRAMS:
        surface |= read_commands(programs / name)
    for name in _DAEMONS:
        surface |= read_keys(name, programs / f"fabricscope-{name}")
    return surface | read_keys("topology", programs / "fabricscope-collector", "--topology")


def main() -> int:
    parser = argparse.ArgumentParser(prog="tests/compat/run", description=__doc__)
    parser.add_argument("action", choices=("check", "record"))
    parser.add_argument("--programs", type=Path, default=ROOT / "build/bin", metavar="DIR")
    options = parser.parse_args()
    if missing := [it for it in _PROGRAMS if not (options.programs / it).is_file()]:
        parser.error(f"{options.programs} lacks {', '.join(missing)}; build the programs first")
    surface = read_surface(ROOT, options.programs.resolve())
    breaks, new = judge(ROOT, surface, add=options.action == "record")
    if breaks:
        print(*breaks, f"Restore these, or list them under 'Deliberate breaks' in {MANUAL}.",
              sep="\n")
        return 1
    print(f"Nothing is broken. {new} of {len(surface)} lines are new", end="")
    print(f", and now in {RECORD}." if options.action == "record" else
          "; `tests/compat/run record` adds them." if new else ".")
    return 0


if __name__ == "__main__":
    sys.exit(main())
