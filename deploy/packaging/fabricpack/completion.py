"""Shell completion for a command and its subcommands."""

import shlex

from .help_text import Command

# `place` is the subcommands typed so far. Where nothing is offered, bash offers file names.
_BASH = """\
_{function}() {{
  local place={name} word words= i
  for ((i = 1; i < COMP_CWORD; i++)); do
    word="$place ${{COMP_WORDS[i]}}"
    case $word in
      {places}) place=$word ;;
    esac
  done
  word=${{COMP_WORDS[COMP_CWORD]}}
  case "$place ${{COMP_WORDS[COMP_CWORD - 1]}}" in
{values}
    *)
      case $place:$word in
{words}
      esac
      ;;
  esac
  mapfile -t COMPREPLY < <(compgen -W "$words" -- "$word")
}}
complete -o default -F _{function} {name}
"""


def bash(program: Command) -> str:
    places, values, words = [], [], []
    for command in program.walk():
        place = shlex.quote(" ".join(command.words))
        places.append(place)
        for option in command.options:
            if option.value:
                values.append(f"    {place}' {option.names[-1]}') "
                              f"words={_joined(option.choices)} ;;")
        flags = [option.names[-1] for option in command.options]
        words.append(f"        {place}:-*) words={_joined(flags)} ;;")
        if command.children:
            names = [child.words[-1] for child in command.children]
            words.append(f"        {place}:*) words={_joined(names)} ;;")
    name = program.words[0]
    return _BASH.format(name=name, function=name.replace("-", "_"), places=" | ".join(places),
                        values="\n".join(values), words="\n".join(words))


def _joined(words: list[str]) -> str:
    return shlex.quote(" ".join(words))
