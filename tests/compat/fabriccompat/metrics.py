"""Metrics' names, types and labels.

They are read from the source, since most exist only while something is wrong. The tests hold this
reading against real scrapes.
"""

import re
from pathlib import Path

from descriptors import read_definitions

from . import Surface

_FOLDERS = ("agent", "analyzer", "collector", "common")
# The function, the name and the start of the help, which is a sentence.
_CALL = re.compile(r'(\w*(?:gauge|counter|untyped|add))\(\s*"([a-z][a-z0-9_]*)",\s*"[A-Z0-9]\S* ')
_LABEL = re.compile(r'(?:\{|\.add\((?:[\w.]+ \? )?)"([a-z_]+)"(?: : "([a-z_]+)")?,'
                    r'(?!\s*"[A-Z0-9]\S* )')
# A helper that passes a name on, with labels.
_FORWARDS_LABELS = re.compile(r"\(name, help, [^;]*labels\)+;")


def _labels_in(code: str, place: set[str]) -> set[str]:
    labels = {name for match in _LABEL.findall(code) for name in match if name}
    return labels | place if "add_place(" in code else labels


def _labels_of_variable(name: str, source: str, end: int, place: set[str]) -> set[str]:
    """From its last declaration before `end`, or its first after, and what is added to it."""
    starts = [it.start() for it in re.finditer(rf"Labels {name}\b", source)]
    if not starts:
        return set()
    start = max((it for it in starts if it < end), default=starts[0])
    declaration, *statements = source[start:max(end, source.index(";", start))].split(";")
    labels = _labels_in(declaration, place)
    if copied := re.search(r"= (\w+)$", declaration):
        labels |= _labels_of_variable(copied[1], source, start, place)
    for it in statements:
        if re.search(rf"\b{name}\.add\(|add_place\(.*\b{name}\)", it, re.S):
            labels |= _labels_in(it, place)
    return labels


def _labels_of_call(source: str, call: re.Match[str], place: set[str]) -> set[str]:
    rest = source[call.end():source.index(");\n", call.end())]
    if not re.search(r"(scrape|gauges_?)\s*(\.|->)$", source[:call.start()]):
        return _labels_in(source if _FORWARDS_LABELS.search(source) else rest, place)
    variable = re.search(r",\s*(\w+)$", rest)
    return _labels_in(rest, place) | (
        _labels_of_variable(variable[1], source, call.start(), place) if variable else set())


def _entries(name: str, kind: str, labels: set[str]) -> Surface:
    key = f"metric fabricscope_{name}"
    return {key: kind, **{f"{key} {{{label}}}": "" for label in labels}}


def _port_metrics(root: Path) -> Surface:
    """Those that agent/counter_metrics.cc makes of the counters' vocabulary."""
    definitions = read_definitions(root)
    ids = definitions.enums["fabricscope.wire.Metric.Id"]
    facts = {it.name for it in definitions.messages["fabricscope.wire.PortFacts"].fields}
    rows = re.findall(r'\{M::(\w+), U::\w+, \w+, (?:nullptr|"(\w+)")',
                      (root / "common/counters/vocabulary.cc").read_text())
    source = (root / "agent/counter_metrics.cc").read_text()
    port = set(re.findall(r'labels\.add\("(\w+)"', source))
    more = {"counter_saturated": {"counter"}, "driver_value": {"name"}, "info": facts}
    surface: Surface = {}
    for prefix in re.findall(r'"([a-z]+_)"', source):
        for metric, part in rows:
            name = prefix + metric.lower().replace("microseconds", "seconds")
            kind, ending = ("counter", "_total") if ids[metric] < ids["UP"] else ("gauge", "")
            surface |= _entries(name + ending, kind, port)
            if part:
                surface |= _entries(f"{name}_by_{part}{ending}", kind, port | {part})
        for kind, name in re.findall(r'scrape\.(\w+)\(prefix \+ "(\w+)"', source):
            surface |= _entries(prefix + name, kind, port | more.get(name, set()))
    return surface


def read_metrics(root: Path) -> Surface:
    place = _labels_in((root / "analyzer/metrics/gauges.cc").read_text(), set())
    surface = _port_metrics(root)
    for path in (it for folder in _FOLDERS for it in (root / folder).rglob("*")
                 if it.suffix in (".cc", ".h")):
        source = path.read_text()
        if not re.search(r"\b(Scrape|Gauges)\b", source):
            continue
        for call in _CALL.finditer(source):
            kind = next((it for it in ("counter", "untyped") if call[1].endswith(it)), "gauge")
            surface |= _entries(call[2], kind, _labels_of_call(source, call, place))
    return surface


def metrics_in_scrape(scrape: str) -> Surface:
    surface: Surface = {}
    for name, kind in re.findall(r"^# TYPE fabricscope_(\w+) (\w+)", scrape, re.M):
        samples = " ".join(re.findall(rf"^fabricscope_{name}\{{(.*)\}}", scrape, re.M))
        surface |= _entries(name, kind, set(re.findall(r'(\w+)="(?:[^"\\]|\\.)*"', samples)))
    return surface
