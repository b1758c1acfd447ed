"""Links between the dashboards. Each keeps the time range, the data source and the fabric."""

from typing import Any

Json = dict[str, Any]

# For the labels that lead somewhere: the dashboard, and the label that fills each of its variables.
_TARGETS = {
    "switch": ("switch", {"switch": "switch"}),
    "port": ("switch", {"switch": "switch", "port": "port"}),
    "far_switch": ("switch", {"switch": "far_switch"}),
    "far_port": ("switch", {"switch": "far_switch", "port": "far_port"}),
    "host": ("host", {"host": "host"}),
    "job_id": ("jobs", {"job_id": "job_id"}),
}


def uid(board: str) -> str:
    return f"fabricscope-{board}"


def link_to(board: str, title: str, **variables: str) -> Json:
    """Each value names one of Grafana's variables, such as `__field.labels.host`."""
    values = {"datasource": "datasource", "fabric": "fabric", **variables}
    query = "".join(f"&var-{name}=${{{value}:percentencode}}" for name, value in values.items())
    return {"title": title, "url": f"/d/{uid(board)}?${{__url_time_range}}{query}"}


def _from_label(label: str, scope: str) -> Json:
    board, variables = _TARGETS[label]
    title = ":".join(f"${{{scope}.{it}}}" for it in variables.values())
    return link_to(board, f"Open {title}",
                   **{name: f"{scope}.{it}" for name, it in variables.items()})


def series_link(label: str) -> Json:
    return _from_label(label, "__field.labels")


def cell_links(label: str) -> list[Json]:
    if label == "incident":
        return [{"title": "Open on the triage page", "targetBlank": True,
                 "url": "https://${analyzer:raw}/#incident=${__data.fields.incident}"}]
    return [_from_label(label, "__data.fields")] if label in _TARGETS else []
