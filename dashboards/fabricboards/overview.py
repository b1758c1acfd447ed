"""Is it the network, and where?"""

from .board import dashboard
from .links import Json, link_to, series_link
from .panels import LOSS, WHOLE_IS_GOOD, YES_OR_NO, ZERO_IS_GOOD, graph, stat
from .promql import by, metric, one, while_current
from .shared import CROSSING, incident_table, link_table, tier_graph


def build() -> Json:
    health = link_to("health", "fabricscope's own health")
    heat_map = link_to("heat-map", "Loss from leaf to leaf")

    def count(severity: str) -> str:
        return while_current(one("incidents_by_severity", f'severity="{severity}"'))

    def worst(label: str) -> dict[str, str]:
        return {f"{{{{{label}}}}}": f"topk(5, {by(label, metric(f'worst_{label}_loss_ratio'))})"}
    return dashboard("overview", "Fabric overview", "Is it the network, and where?", [
        stat("Evidence is current", "Unless this says yes, nothing here is a clean bill of health.",
             one("analyzer_evidence_current"), link=health, words=YES_OR_NO),
        stat("Pages", "Open incidents that need someone now.", count("page"), scale=ZERO_IS_GOOD),
        stat("Tickets", "Open incidents that can wait for the day.", count("ticket"),
             scale=("green", {1: "orange"})),
        stat("Jobs: it is the network", "Running jobs whose network is implicated.",
             one("jobs_running", 'network="implicated"'), scale=ZERO_IS_GOOD,
             link=link_to("jobs", "Jobs")),
        stat("Probe loss", "Over the whole fabric in the last minute, follow-up probes included.",
             one("probe_loss_ratio"), "percentunit", LOSS, heat_map),
        stat("Links covered", "The share of directed links that probes are known to cross.",
             f"{one('links_covered')} / {one('links')}", "percentunit", WHOLE_IS_GOOD, health),
        incident_table("Open incidents", metric("incident_info")),
        graph("Probe loss over time", "Follow-up probes go where loss is, so they raise it.",
              "percentunit", {"whole fabric": one("probe_loss_ratio")}, 8, [heat_map]),
        graph("Lossiest switches", "Mean loss of the flows through each.", "percentunit",
              worst("switch"), 8, [series_link("switch")]),
        graph("Lossiest hosts", "Mean loss of the flows from and to each.", "percentunit",
              worst("host"), 8, [series_link("host")]),
        link_table("Lossiest links", CROSSING, "loss",
                   f"topk(20, {metric('worst_link_loss_ratio')})"),
        graph("Incidents by kind", "Open, and not silenced.", "none",
              {"{{kind}}": f"{by('kind', metric('incidents_open'))} > 0"}, 8),
        graph("Traffic", "What hosts send into the fabric, where its ports are counted.", "bps",
              {"from hosts": "8 * " + one("tier_bytes_per_second", 'from_tier="0"', 'to_tier="1"')},
              8, [link_to("congestion", "Congestion and path balance")]),
        tier_graph("Damaged frames", "Any at all are worth a look.", "pps",
                   "tier_errors_per_second"),
    ])
