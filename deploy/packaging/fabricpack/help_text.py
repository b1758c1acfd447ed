"""A program's commands and options, read from its --help."""

import re
from collections.abc import Iterator
from dataclasses import dataclass, field
from pathlib import Path

from .tools import run

_OPTION_HEADINGS = ("Options", "Flags")
_COMMAND_HEADINGS = ("Subcommands", "Hooks")
_TABLE_HEADINGS = (*_OPTION_HEADINGS, *_COMMAND_HEADINGS, "Positionals")


@dataclass
class Entry:
    term: str
    meaning: str

    @property
    def names(self) -> list[str]:
        return self.term.split()[0].split(",")

    @property
    def value(self) -> str:
        """What follows an option, or "" for a flag."""
        return self.term.partition(" ")[2]

    @property
    def choices(self) -> list[str]:
        if listed := re.search(r"\{(.*)\}", self.value):
            return listed[1].split(",")
        return self.value.split("|") if re.fullmatch(r"[a-z_-]+(\|[a-z_-]+)+", self.value) else []


@dataclass
class Command:
    words: list[str]  # the program's name, and then its subcommands'
    summary: str = ""
    usage: list[str] = field(default_factory=list)
    tables: dict[str, list[Entry]] = field(default_factory=dict)
    displays: dict[str, list[str]] = field(default_factory=dict)  # lines to show as they are
    paragraphs: list[str] = field(default_factory=list)
    children: list["Command"] = field(default_factory=list)

    @property
    def options(self) -> list[Entry]:
        return [entry for name in _OPTION_HEADINGS for entry in self.tables.get(name, [])]

    @property
    def subcommands(self) -> list[Entry]:
        return [entry for name in _COMMAND_HEADINGS for entry in self.tables.get(name, [])]

    def walk(self) -> Iterator["Command"]:
        yield self
        for child in self.children:
            yield from child.walk()


def read_command(program: Path, *subcommands: str) -> Command:
    command = Command([program.name, *subcommands])
    introduction, *blocks = run(program, *subcommands, "--help").strip().split("\n\n")
    summary, _, usage = introduction.partition("Usage: ")
    command.summary = " ".join(summary.split()).removesuffix(".")
    command.usage = [line.strip().replace(str(program), program.name)
                     for line in usage.splitlines()]
    for block in filter(str.strip, blocks):
        first, *lines = block.strip("\n").splitlines()
        heading = first.removesuffix(":")
        if heading in _TABLE_HEADINGS:
            command.tables[heading] = _read_table(lines)
        elif heading != first and all(line.startswith(" ") for line in lines):
            command.displays[heading] = [line[2:] for line in lines]
        else:
            command.paragraphs.append(" ".join(block.split()))
    command.children = [read_command(program, *subcommands, entry.names[0])
                        for entry in command.subcommands]
    return command


def _read_table(lines: list[str]) -> list[Entry]:
    entries: list[Entry] = []
    for line in lines:
        if line.startswith("   "):
            entries[-1].meaning = f"{entries[-1].meaning} {line.strip()}".strip()
        else:
            term, _, meaning = line.strip().partition("  ")
            # CLI11's names of types tell a reader nothing.
            entries.append(Entry(re.sub(r"TEXT:(?=\{)", "", term), meaning.strip()))
    return entries
