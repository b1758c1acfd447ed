"""Load, queues, and how equal-cost links share traffic."""

from .board import dashboard
from .links import Json, series_link
from .panels import LOAD, Column, graph, table
from .promql import by, metric
from .shared import incident_table, link_graph, link_table, tier_graph

_KINDS = 'kind=~"congestion|pfc_storm|latency|.*_polarization|flow_collision"'


def build() -> Json:
    incidents = metric("incident_info", _KINDS)
    groups = "switch, towards, flows, bytes"
    about = "Full links, pauses and marks are normal in training. Discards are not."
    return dashboard("congestion", "Congestion and path balance", about, [
        incident_table("Incidents of queues and hashing", incidents, 5),
        tier_graph("Mean load", "Of the links that are counted.", "percentunit", "tier_load_ratio"),
        tier_graph("Peak load", "Far above the mean, it is imbalance or an incast.", "percentunit",
                   "tier_peak_load_ratio"),
        tier_graph("Full links", "Those at 90% of their speed or more.", "none", "tier_links_full"),
        tier_graph("ECN marks", "The first answer to a queue, and normal.", "pps",
                   "tier_ecn_marks_per_second"),
        tier_graph("Pauses", "The second answer. Some are normal.", "pps",
                   "tier_pauses_per_second"),
        tier_graph("Discards", "A lossless fabric should have none.", "pps",
                   "tier_discards_per_second"),
        link_graph("Most marked links", "Where queues are deep.", "pps",
                   metric("worst_link_ecn_marks_per_second"), 8),
        link_graph("Most paused links", "Their receivers are holding them back.", "pps",
                   metric("worst_link_pauses_per_second"), 8),
        link_graph("Links with most discards", "At either end.", "pps",
                   metric("worst_link_discards_per_second"), 8),
        link_graph("Longest queues", "How far the round trips across a link are above their "
                   "baselines. This needs no counters.", "s",
                   metric("worst_link_added_delay_seconds")),
        graph("Most retransmitting hosts", "Loss as jobs feel it.", "pps",
              {"{{host}}": f"topk(8, {by('host', metric('worst_host_retransmits_per_second'))})"},
              links=[series_link("host")]),
        link_table("Busiest links", "Over a minute, as a share of their speed.", "load",
                   f"topk(20, {metric('worst_link_load_ratio')})", scale=LOAD),
        graph("Uneven uplinks", "The load of a switch's busiest uplink, less that of its idlest. A "
              "few large flows make it high even with a fair hash.", "percentunit",
              {"{{switch}}":
               f"topk(8, {by('switch', metric('worst_switch_uplink_spread_ratio'))})"},
              links=[series_link("switch")]),
        graph("Groups of equal-cost links", "By how they share the flows of probes.", "none",
              {"{{flows}}": by("flows", metric("balance_groups"))}),
        table("Least balanced groups", "`fabricscope balance SWITCH` gives each link's share "
              "beside that of a fair hash.", groups,
              [Column("links out of use", by(groups, metric("worst_group_links_out_of_use")),
                      "none", ("text", {1: "orange"}))], 24),
    ], incidents=incidents)
