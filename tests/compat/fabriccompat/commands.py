"""Programs, subcommands and flags, from the --help of each."""

from pathlib import Path

from fabricpack.help_text import read_command

from . import Surface


def read_commands(program: Path) -> Surface:
    surface = {}
    for command in read_command(program).walk():
        words = " ".join(command.words)
        positionals = command.tables.get("Positionals", [])
        # An argument's name is only a placeholder, so it goes by its position.
        entries = [(f"#{at + 1}", it) for at, it in enumerate(positionals)]
        entries += [(name, it) for it in command.options for name in it.names]
        surface[f"command {words} needs"] = " ".join(
            sorted(name for name, it in entries if "REQUIRED" in it.term))
        for name, entry in entries:
            value = entry.value.partition("Needs:")[0].partition("Excludes:")[0].strip()
            surface[f"flag {words} {name}"] = "with a value" if value else ""
            if "..." in value:
                surface[f"flag {words} {name} ..."] = ""
            surface |= {f"flag {words} {name}={choice}": "" for choice in entry.choices}
    return surface
