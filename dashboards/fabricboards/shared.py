"""Panels that several dashboards have."""

from .links import Json, series_link
from .panels import LOSS, Column, Scale, graph, table
from .promql import LINK_LABELS, by, metric

CROSSING = ("A flow counts on every link of its path, so the neighbours of a bad link show some of "
            "its trouble. The incident names the link.")
TIERS = "tier {{from_tier}} to {{to_tier}}"


def incident_table(title: str, incidents: str, height: int = 8) -> Json:
    """`incidents` selects series of `incident_info`."""
    labels = "severity, kind, suspect, handling, switch, port, far_switch, far_port, host, incident"

    def joined(name: str) -> str:
        return f"{by(labels, incidents)} * on (incident) group_left {by('incident', metric(name))}"
    return table(
        title, "Those open at the end of the time range. `fabricscope explain ID` gives the "
        "evidence and the next step. Click a switch, port, host or id to open it.", labels,
        [Column("began", f"1000 * {joined('incident_opened_timestamp_seconds')}",
                "dateTimeFromNow"),
         Column("confidence", joined("incident_confidence_ratio"), "percentunit")], 24, height)


def link_table(title: str, description: str, heading: str, links: str, unit: str = "percentunit",
               scale: Scale = LOSS, width: int = 24) -> Json:
    return table(title, description, LINK_LABELS,
                 [Column(heading, by(LINK_LABELS, links), unit, scale)], width)


def link_graph(title: str, description: str, unit: str, links: str, width: int = 12) -> Json:
    return graph(title, description, unit, {"{{link}}": f"topk(8, {by(LINK_LABELS, links)})"},
                 width, [series_link("port")])


def tier_graph(title: str, description: str, unit: str, name: str, width: int = 8) -> Json:
    return graph(title, f"{description} Hosts are tier 0, and leaves tier 1.", unit,
                 {TIERS: by("from_tier, to_tier", metric(name))}, width)
