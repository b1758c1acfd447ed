"""The kinds of panel. Widths are out of 24."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from string import ascii_uppercase

from .links import Json, cell_links

DATASOURCE = {"type": "prometheus", "uid": "${datasource}"}

# The colour of the lowest values, and then each value from which another colour applies.
Scale = tuple[str, Mapping[float, str]]
PLAIN: Scale = ("text", {})
ZERO_IS_GOOD: Scale = ("green", {1: "red"})
WHOLE_IS_GOOD: Scale = ("red", {0.9: "orange", 0.99: "green"})
LOSS: Scale = ("green", {1e-4: "yellow", 1e-3: "orange", 1e-2: "red"})
ADDED_DELAY: Scale = ("green", {4e-6: "yellow", 1e-5: "orange", 1e-4: "red"})
# A busy fabric is a healthy one, so load is never red.
LOAD: Scale = ("super-light-blue", {0.5: "light-blue", 0.9: "dark-blue"})

YES_OR_NO = {"0": ("No", "red"), "1": ("Yes", "green")}
_WORD_COLOURS = {
    "severity": {"page": "red", "ticket": "orange", "info": "blue"},
    "network": {"implicated": "red", "cleared": "green"},
    "verdict": {"healthy": "green", "straggler": "orange", "slow_network": "orange",
                "hang": "red", "failed": "red"},
    "flows": {"fair": "green", "uneven": "orange"},
}
_WIDTHS = {"link": 330, "suspect": 330}
_LEGEND = {"showLegend": True, "displayMode": "list", "placement": "bottom", "calcs": []}


@dataclass(frozen=True)
class Column:
    """A table's column of values. Its other columns are labels."""

    title: str
    query: str
    unit: str = "short"
    scale: Scale = PLAIN


def stat(title: str, description: str, query: str, unit: str = "none", scale: Scale = PLAIN,
         link: Json | None = None, words: Mapping[str, tuple[str, str]] | None = None) -> Json:
    panel = _panel("stat", title, description, (4, 4), unit, [_instant(query, "time_series")])
    panel["fieldConfig"]["defaults"] |= {
        **_colours(scale), "mappings": [*_words(words or {}), _absent("No data", "text")],
        "links": [link] if link else []}
    panel["options"] = {
        "reduceOptions": {"calcs": ["lastNotNull"]}, "orientation": "auto", "colorMode": "value",
        "graphMode": "none", "justifyMode": "auto", "textMode": "value", "wideLayout": True,
        "showPercentChange": False, "percentChangeColorMode": "standard"}
    return panel


def graph(title: str, description: str, unit: str, queries: Mapping[str, str], width: int = 12,
          links: Sequence[Json] = (), signed: bool = False) -> Json:
    """`queries` are by legend."""
    panel = _panel("timeseries", title, description, (width, 8), unit, _ranges(queries))
    panel["fieldConfig"]["defaults"] |= {
        "color": {"mode": "palette-classic"}, "links": list(links),
        "custom": {"lineWidth": 1, "showPoints": "auto", "spanNulls": False}}
    if not signed:
        panel["fieldConfig"]["defaults"]["min"] = 0
    panel["options"] = {"legend": _LEGEND, "tooltip": {"mode": "multi", "sort": "desc"}}
    return panel


def timeline(title: str, description: str, unit: str, queries: Mapping[str, str], scale: Scale,
             width: int = 12, links: Sequence[Json] = (), height: int = 8) -> Json:
    panel = _panel("state-timeline", title, description, (width, height), unit, _ranges(queries))
    panel["fieldConfig"]["defaults"] |= {
        **_colours(scale), "links": list(links), "custom": {"fillOpacity": 80, "lineWidth": 0}}
    panel["options"] = {"legend": _LEGEND, "tooltip": {"mode": "single", "sort": "none"},
                        "mergeValues": True, "rowHeight": 0.9, "showValue": "never", "perPage": 32}
    return panel


def states(title: str, description: str, queries: Mapping[str, str], height: int = 8) -> Json:
    """A timeline of what is 1 or 0."""
    panel = timeline(title, description, "none", queries, PLAIN, height=height)
    panel["fieldConfig"]["defaults"] |= {"color": {"mode": "fixed", "fixedColor": "text"},
                                         "mappings": _words(YES_OR_NO)}
    return panel


def table(title: str, description: str, labels: str, values: Sequence[Column], width: int = 12,
          height: int = 8, sort_by: str | None = None) -> Json:
    """The queries are joined on the labels that all have. With no `sort_by`, the greatest of the
    first values is on top. A column with no title only brings labels."""
    names = labels.split(", ")
    fields = ["Value"] if len(values) == 1 else [
        f"Value #{it}" for it in ascii_uppercase[:len(values)]]
    shown = {field: it for field, it in zip(fields, values) if it.title}
    panel = _table(title, description, (width, height), "none", [it.query for it in values])
    panel["transformations"] = [
        {"id": "merge", "options": {}},
        {"id": "organize", "options": {
            "excludeByName": {it: True for it in ["Time", *fields] if it not in shown},
            "indexByName": {name: at for at, name in enumerate([*names, *shown])},
            "renameByName": {field: it.title for field, it in shown.items()}}}]
    overrides = [_label_column(name) for name in names] + [
        _override(it.title, {"unit": it.unit, **_colours(it.scale),
                             "custom.cellOptions": {"type": "color-text"}})
        for it in shown.values()]
    panel["fieldConfig"]["overrides"] = [it for it in overrides if it["properties"]]
    panel["options"]["sortBy"] = [{"displayName": sort_by or values[0].title, "desc": not sort_by}]
    return panel


def matrix(title: str, description: str, query: str, unit: str, scale: Scale | None,
           row_links: Sequence[Json], cell_link: Json) -> Json:
    """Series with the labels `from`, `to` and `cell`. With no scale, colours span the values."""
    panel = _table(title, description, (24, 14), unit, [query])
    panel["transformations"] = [
        {"id": "sortBy", "options": {"sort": [{"field": "cell"}]}},
        {"id": "groupingToMatrix", "options": {"rowField": "from", "columnField": "to",
                                               "valueField": "Value", "emptyValue": "null"}}]
    defaults = panel["fieldConfig"]["defaults"]
    defaults |= _colours(scale) if scale else {"color": {"mode": "continuous-blues"}}
    defaults |= {"mappings": [_absent("-", "transparent")], "links": [cell_link]}
    defaults["custom"] |= {"align": "center", "minWidth": 70, "filterable": False,
                           "cellOptions": {"type": "color-background", "mode": "basic"}}
    panel["fieldConfig"]["overrides"] = [_override("from\\to", {
        "unit": "string", "custom.cellOptions": {"type": "auto"}, "custom.width": 190,
        "links": list(row_links)})]
    return panel


def _panel(kind: str, title: str, description: str, size: tuple[int, int], unit: str,
           targets: list[Json]) -> Json:
    return {"type": kind, "title": title, "description": description, "datasource": DATASOURCE,
            "gridPos": {"w": size[0], "h": size[1]},
            "targets": [{"refId": name, **it} for name, it in zip(ascii_uppercase, targets)],
            "fieldConfig": {"defaults": {"unit": unit}, "overrides": []}}


def _table(title: str, description: str, size: tuple[int, int], unit: str,
           queries: list[str]) -> Json:
    panel = _panel("table", title, description, size, unit,
                   [_instant(it, "table") for it in queries])
    panel["fieldConfig"]["defaults"]["custom"] = {
        "align": "auto", "cellOptions": {"type": "auto"}, "inspect": False, "filterable": True,
        "minWidth": 80}
    panel["options"] = {"frameIndex": 0, "showHeader": True, "cellHeight": "sm"}
    return panel


def _instant(query: str, form: str) -> Json:
    return {"expr": query, "instant": True, "range": False, "format": form}


def _ranges(queries: Mapping[str, str]) -> list[Json]:
    return [{"expr": query, "legendFormat": legend, "instant": False, "range": True}
            for legend, query in queries.items()]


def _colours(scale: Scale) -> Json:
    steps = [{"value": value, "color": colour}
             for value, colour in [(None, scale[0]), *scale[1].items()]]
    return {"color": {"mode": "thresholds"}, "thresholds": {"mode": "absolute", "steps": steps}}


def _absent(text: str, colour: str) -> Json:
    """Grafana would give it the colour of the lowest values, which is often green."""
    return {"type": "special",
            "options": {"match": "null+nan", "result": {"text": text, "color": colour}}}


def _words(words: Mapping[str, tuple[str, str]]) -> list[Json]:
    options = {value: {"text": text, "color": colour} for value, (text, colour) in words.items()}
    return [{"type": "value", "options": options}] if options else []


def _label_column(label: str) -> Json:
    properties: Json = {}
    if links := cell_links(label):
        # Grafana would write a port named 01 as 1, in the link too.
        properties |= {"unit": "string", "links": links}
    if label in _WIDTHS:
        properties["custom.minWidth"] = _WIDTHS[label]
    if colours := _WORD_COLOURS.get(label):
        properties |= {"mappings": _words({word: (word, it) for word, it in colours.items()}),
                       **_colours(PLAIN), "custom.cellOptions": {"type": "color-text"}}
    return _override(label, properties)


def _override(field: str, properties: Json) -> Json:
    return {"matcher": {"id": "byName", "options": field},
            "properties": [{"id": name, "value": value} for name, value in properties.items()]}
