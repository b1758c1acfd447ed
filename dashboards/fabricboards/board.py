"""What every dashboard has: variables, marks for incidents, links to the others and a grid."""

from collections.abc import Sequence

from .links import Json, uid
from .panels import DATASOURCE
from .promql import FABRIC, by, metric

_TAG = "fabricscope"
_COLUMNS = 24
_ANALYZERS = f'up{{{FABRIC}, job="fabricscope-analyzer"}}'


def variable(name: str, label: str, query: str, many: bool = False) -> Json:
    """Use one that takes many values with `=~`, and any other with `=`. Grafana escapes to suit."""
    built: Json = {"type": "query", "name": name, "label": label, "datasource": DATASOURCE,
                   "query": query, "refresh": 2, "sort": 7}
    if query.startswith("query_result("):
        built["regex"] = f'/{name}="(.+)"/'
    if many:
        built |= {"multi": True, "includeAll": True, "allValue": ".*",
                  "current": {"text": "All", "value": "$__all"}}
    return built


def dashboard(name: str, title: str, description: str, panels: Sequence[Json],
              variables: Sequence[Json] = (), incidents: str | None = None) -> Json:
    """`incidents` selects the series of `incident_info` that are about what is chosen."""
    marks = [_mark("Incidents here", "purple", incidents, True)] if incidents else []
    marks += [_mark(words, colour, metric("incident_info", f'severity="{severity}"'), not incidents)
              for words, colour, severity in (("Pages", "red", "page"),
                                              ("Tickets", "orange", "ticket"))]
    return {
        "uid": uid(name), "title": f"fabricscope: {title}", "description": description,
        "tags": [_TAG], "schemaVersion": 39, "editable": False, "timezone": "utc",
        "graphTooltip": 1, "refresh": "1m", "time": {"from": "now-1h", "to": "now"},
        "links": [{"type": "dashboards", "title": "Dashboards", "tags": [_TAG], "keepTime": True,
                   "includeVars": True, "asDropdown": False, "targetBlank": False,
                   "icon": "dashboard", "tooltip": ""}],
        "templating": {"list": [
            {"type": "datasource", "name": "datasource", "label": "Data source",
             "query": "prometheus", "refresh": 1},
            variable("fabric", "Fabric", 'label_values(up{job="fabricscope-analyzer"}, fabric)'),
            {**variable("analyzer", "Analyzer", f"label_values({_ANALYZERS}, instance)"),
             "hide": 2, "skipUrlSync": True},
            *variables]},
        "annotations": {"list": marks},
        "panels": _laid_out(panels),
    }


def _mark(name: str, colour: str, incidents: str, enabled: bool) -> Json:
    return {"name": name, "datasource": DATASOURCE, "enable": enabled, "iconColor": colour,
            "expr": by("incident, kind, severity, suspect", incidents), "step": "15s",
            "titleFormat": "{{kind}} on {{suspect}}",
            "textFormat": "fabricscope explain {{incident}}", "tagKeys": "severity,kind"}


def _laid_out(panels: Sequence[Json]) -> list[Json]:
    placed = []
    left = top = bottom = 0
    for number, panel in enumerate(panels, start=1):
        size = panel["gridPos"]
        if left + size["w"] > _COLUMNS:
            left, top = 0, bottom
        placed.append({"id": number, **panel, "gridPos": {"x": left, "y": top, **size}})
        left += size["w"]
        bottom = max(bottom, top + size["h"])
    return placed
