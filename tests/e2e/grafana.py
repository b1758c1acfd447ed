"""Reading the dashboards as Grafana does, and the rules that its linter holds them to."""

import json
import re
from collections.abc import Iterator, Mapping
from pathlib import Path
from urllib.parse import parse_qsl

from fabriclab.lab import Json

DASHBOARDS = Path(__file__).resolve().parents[2] / "dashboards"
_DATASOURCE = {"type": "prometheus", "uid": "${datasource}"}
_BUILT_IN = {"__rate_interval", "__range"}


def load_boards() -> dict[str, Json]:
    """By uid."""
    boards = [json.loads(it.read_text()) for it in sorted(DASHBOARDS.glob("grafana/*.json"))]
    return {it["uid"]: it for it in boards}


def variables_of(board: Json) -> dict[str, Json]:
    return {it["name"]: it for it in board["templating"]["list"]}


def properties_of(panel: Json, name: str) -> Iterator[tuple[str | None, object]]:
    """The values that a property has: by default, and for each column that overrides it."""
    config = panel["fieldConfig"]
    if name in config["defaults"]:
        yield None, config["defaults"][name]
    for override in config["overrides"]:
        for it in override["properties"]:
            if it["id"] == name:
                yield override["matcher"]["options"], it["value"]


def links_of(panel: Json) -> list[Json]:
    return [link for _, links in properties_of(panel, "links") for link in links]


def destination(link: Json) -> tuple[str, dict[str, str]]:
    """A dashboard's uid, and for each of its variables the name of the one that fills it."""
    path, _, query = link["url"].partition("?")
    return path.removeprefix("/d/"), {
        name.removeprefix("var-"): value.removeprefix("${").removesuffix(":percentencode}")
        for name, value in parse_qsl(query)}


def interpolate(query: str, values: Mapping[str, str]) -> str:
    return re.sub(r"\$([a-z_]+)", lambda it: values[it[1]], query)


def lint(board: Json, boards: Mapping[str, Json]) -> list[str]:
    variables = variables_of(board)
    problems = []
    if "id" in board or not re.fullmatch(r"[\w-]{1,40}", board.get("uid", "")):
        problems.append("provisioning needs a uid and no id")
    if variables.get("datasource", {}).get("type") != "datasource":
        problems.append("there is no datasource variable")
    if len({it["id"] for it in board["panels"]}) != len(board["panels"]):
        problems.append("two panels have one id")
    if not any(it["enable"] for it in board["annotations"]["list"]):
        problems.append("incidents are not marked")
    for it in [*board["annotations"]["list"], *variables.values()]:
        if it.get("type") != "datasource":
            found = _lint_query(it, it.get("expr") or it["query"], variables)
            problems += [f"{it['name']}: {problem}" for problem in found]
    for panel in board["panels"]:
        found = [f"it has no {key}" for key in ("title", "description") if not panel.get(key)]
        if not panel["fieldConfig"]["defaults"].get("unit"):
            found.append("it has no unit")
        for target in panel["targets"]:
            found += _lint_query(panel, target["expr"], variables)
        for link in links_of(panel):
            if link["url"].startswith("/"):
                found += _lint_link(link, boards)
        problems += [f"{panel.get('title')}: {problem}" for problem in found]
    return problems


def _lint_query(owner: Json, query: str, variables: Mapping[str, Json]) -> Iterator[str]:
    if owner.get("datasource") != _DATASOURCE:
        yield "it does not use the datasource variable"
    for name in set(re.findall(r"\$([a-z_]+)", query)) - _BUILT_IN - set(variables):
        yield f"there is no variable {name}"
    for operator, name in re.findall(r'(=~?)"\$(\w+)"', query):
        if name in variables and (operator == "=~") != variables[name].get("multi", False):
            yield f"{name} is not escaped for {operator}"
    for function, name, window in re.findall(r"(\w+\()?\b(\w+_total)(?:\{.*?\})?(\[.*?\])?", query):
        if function not in ("rate(", "increase("):
            yield f"the counter {name} is outside rate or increase"
        elif window != "[$__rate_interval]":
            yield f"the rate of {name} is not over $__rate_interval"
    if "fabric" in variables and owner is not variables["fabric"]:
        for selector in re.findall(r"\{.*?\}", query):
            if 'fabric="$fabric"' not in selector:
                yield f"{selector} mixes fabrics"


def _lint_link(link: Json, boards: Mapping[str, Json]) -> Iterator[str]:
    uid, filled = destination(link)
    if uid not in boards:
        yield f"there is no dashboard {uid}"
        return
    for name in set(filled) - set(variables_of(boards[uid])):
        yield f"{uid} has no variable {name}"
    if "${__url_time_range}" not in link["url"] or not {"datasource", "fabric"} <= set(filled):
        yield f"the link to {uid} loses the time, the data source or the fabric"
