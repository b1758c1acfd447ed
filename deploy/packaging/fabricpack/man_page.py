"""A command's help as a man page."""

from .help_text import Command

_DAEMONS = ("fabricscope-agent", "fabricscope-analyzer", "fabricscope-collector")


def man_page(command: Command, section: str, version: str) -> str:
    """Its subcommands are on the same page: `fabricscope-agents` would read as a daemon's name."""
    name = command.words[0]
    lines = [f'.TH {_escape(name.upper())} {section} "" "{version}" fabricscope', ".ad l", ".nh",
             ".SH NAME", _escape(f"{name} - {command.summary}"),
             ".SH SYNOPSIS", *_display(command.usage), *_body(command, [], top=True)]
    for parent in command.walk():
        for child in parent.children:
            lines += [f'.SH "{_escape(" ".join(child.words).upper())}"', _escape(child.summary),
                      *_display(child.usage), *_body(child, [it.term for it in command.options])]
    if name in _DAEMONS:
        role = name.removeprefix("fabricscope-")
        lines += [".SH SIGNALS", ".TP", ".B SIGHUP",
                  "Reads the config again. If it is bad, the old one stays, and the log says why.",
                  ".SH FILES", ".TP", f".I /etc/fabricscope/{role}.yaml",
                  "The config that its unit gives it, with a comment on every key.",
                  ".TP", f".I /var/lib/fabricscope/{role}", "Its state."]
    others = [f"{it}({8 if it in _DAEMONS else 1})" for it in ("fabricscope", *_DAEMONS)
              if it != name]
    lines += ['.SH "SEE ALSO"', _escape(", ".join(others)), ".PP",
              _escape("The package fabricscope-cli has the manual, in /usr/share/doc/fabricscope.")]
    return "\n".join(lines) + "\n"


def _body(command: Command, described: list[str], top: bool = False) -> list[str]:
    """Leaves out the options that are `described` already."""
    def heading(text: str) -> str:
        return f'.SH "{text.upper()}"' if top else f'.SS "{text}"'

    lines = [heading("Description")] if top and command.paragraphs else []
    for paragraph in command.paragraphs:
        lines += [".PP", _escape(paragraph)]
    for title, table in command.tables.items():
        entries = [entry for entry in table if entry.term not in described]
        lines += [heading(title)] if entries else []
        for entry in entries:
            lines += [".TP", rf"\fB{_escape(entry.term)}\fR", _escape(entry.meaning)]
    for title, display in command.displays.items():
        lines += [heading(title), *_display(display)]
    return lines


def _display(lines: list[str]) -> list[str]:
    return [".PP", ".nf", *map(_escape, lines), ".fi"]


def _escape(text: str) -> str:
    for plain, escaped in (("\\", r"\e"), ("-", r"\-"), ("'", r"\(aq"), ("`", r"\(ga")):
        text = text.replace(plain, escaped)
    return rf"\&{text}" if text.startswith(".") else text
