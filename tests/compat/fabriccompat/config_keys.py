"""The keys of config and topology files, learnt from how the programs refuse nonsense.

Given nonsense for a key, a program lists the keys that it knows there. Given nonsense for a value,
it says what it would take. --check-config opens no socket.
"""

import json
import re
import subprocess
import tempfile
from collections.abc import Callable
from pathlib import Path

from . import Surface

_NONSENSE = "zqzqzqzqzq"
_TWO_DEVICES = [{"name": "a", "role": "switch"}, {"name": "b", "role": "switch"}]
_HOOK: dict[str, object] = {"name": "a", "kinds": ["packet_loss"], "effect": "notify"}
_END = {"device": "a", "port": "1"}
# What a mapping must hold before its other keys are looked at. Each entry has keys of its own.
_CONTEXTS: dict[str, list[dict[str, object]]] = {
    "agent.profiles[]": [{"name": "a", "protocol": "snmp"}, {"name": "a", "protocol": "gnmi"},
                         {"name": "a", "extends": "snmp"}],
    "agent.switches[]": [{"name": "a", "profile": it}
                         for it in ("snmp", "openconfig", "infiniband")],
    "analyzer.alertmanager": [{"urls": ["http://127.0.0.1:1"]}],
    "analyzer.recovery.hooks[]": [_HOOK],
    "topology": [{"version": 1, "devices": _TWO_DEVICES, "links": []}],
    "topology.devices[]": [{"name": "a", "role": "switch"}],
    "topology.links[]": [{"a": _END, "b": {**_END, "device": "b"}}],
}

# Puts a value in its place in a file, and returns what the program says of that.
_Ask = Callable[[object], str]


def _explore(path: str, ask: _Ask, surface: Surface) -> None:
    said = ask(_NONSENSE)
    surface.setdefault(f"key {path}", "")
    if bounds := re.search(rf"number (from \S+ to \S+), not '{_NONSENSE}'", said):
        surface[f"key {path}"] = bounds[1]
    elif choices := (re.search(rf"must be one of (.*), not '{_NONSENSE}'", said)
                     or re.search(rf"'{_NONSENSE}' is not one of (.*)", said)):
        surface.update({f"key {path}={it}": "" for it in choices[1].split(", ")})
    elif "must be a list" in said:
        _explore(f"{path}[]", lambda value: ask([value]), surface)
    elif "must be a mapping" in said or path in _CONTEXTS:
        for context in _CONTEXTS.get(path, [{}]):
            _explore_mapping(path, context, ask, surface)


def _explore_mapping(path: str, context: dict[str, object], ask: _Ask, surface: Surface) -> None:
    listed = re.search(rf"'{_NONSENSE}'.*the keys are (.*)", ask(context | {_NONSENSE: 1}))
    for key in re.split(", | and ", listed[1]) if listed else []:
        def ask_of_key(value: object, key: str = key) -> str:
            return ask({**context, key: value})
        _explore(f"{path}.{key}", ask_of_key, surface)


def read_keys(name: str, program: Path, flag: str = "--config") -> Surface:
    surface: Surface = {}
    with tempfile.TemporaryDirectory() as folder:
        def ask(document: object) -> str:
            Path(folder, "file").write_text(json.dumps(document))
            return subprocess.run([program, "--check-config", flag, "file"], cwd=folder,
                                  capture_output=True, text=True, timeout=60).stderr
        _explore(name, ask, surface)
    return surface
