"""Writes a program's man page and completion into a folder laid out as /usr/share."""

import argparse
from pathlib import Path

from . import completion
from .help_text import read_command
from .man_page import man_page
from .tools import run


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("program", type=Path)
    parser.add_argument("section")
    parser.add_argument("folder", type=Path)
    options = parser.parse_args()
    name, section = options.program.name, options.section
    command = read_command(options.program)
    version = run(options.program, "--version").strip()
    for path, text in (
            (f"bash-completion/completions/{name}", completion.bash(command)),
            (f"man/man{section}/{name}.{section}", man_page(command, section, version))):
        file = options.folder / path
        file.parent.mkdir(parents=True, exist_ok=True)
        file.write_text(text)


if __name__ == "__main__":
    main()
