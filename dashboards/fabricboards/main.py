"""The command that writes the dashboards."""

import argparse
import json
from pathlib import Path

from . import congestion, health, heat_map, host, jobs, overview, switch

_BOARDS = (overview, heat_map, switch, host, congestion, jobs, health)


def main() -> int:
    parser = argparse.ArgumentParser(description="Writes the Grafana dashboards as JSON.")
    parser.add_argument("folder", nargs="?", type=Path,
                        default=Path(__file__).resolve().parents[1] / "grafana")
    folder = parser.parse_args().folder
    if not folder.is_dir():
        parser.error(f"{folder} is not a folder")
    for module in _BOARDS:
        board = module.build()
        (folder / f"{board['uid']}.json").write_text(json.dumps(board, indent=1) + "\n")
    return 0
