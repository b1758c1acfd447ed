"""Loss and latency from each leaf to each other."""

from .board import dashboard, variable
from .links import Json, link_to
from .panels import ADDED_DELAY, LOSS, Column, Scale, matrix, table, timeline
from .promql import by, metric

_READING = ("Rows send and columns receive, at the end of the time range. A dash has no probes. "
            "Beyond 32 leaves, each row and column is a block of them. Click one for its leaves.")


def _map(title: str, description: str, name: str, unit: str, scale: Scale | None) -> Json:
    # Every cell has a count of flows, so no row or column is left out or out of order.
    cells = by("cell, from, to", f"{metric(name)} or {metric('leaf_flows')} * NaN")
    return matrix(title, f"{description} {_READING}", cells, unit, scale,
                  [link_to("heat-map", "The leaves of this row", block="__value.raw")],
                  link_to("heat-map", "The leaves of this column", block="__field.name"))


def _over_time(end: str, words: str) -> Json:
    return timeline(f"Loss by {words} leaf", "The worst cell of each row or column of the map.",
                    "percentunit", {f"{{{{{end}}}}}": by(end, metric("leaf_loss_ratio"))}, LOSS, 12,
                    [link_to("heat-map", "Its leaves", block=f"__field.labels.{end}")], 12)


def build() -> Json:
    return dashboard("heat-map", "Leaf to leaf", "Loss and latency between leaves.", [
        table("Lossiest leaves of the chosen blocks",
              "Mean loss of the flows through each. Click a leaf to open it.", "block, switch",
              [Column("loss", by("block, switch",
                                 metric("worst_leaf_loss_ratio", 'block=~"$block"')),
                      "percentunit", LOSS)], 24, 6),
        _map("Loss", "A lossy row is on the way up from its leaf, and a lossy column on the way "
             "down. Scattered cells point to a spine.", "leaf_loss_ratio", "percentunit", LOSS),
        _map("Added delay", "How far round trips are above their own baselines, as in a queue.",
             "leaf_added_delay_seconds", "s", ADDED_DELAY),
        _map("Round trip", "In the network alone, without the hosts' delays.",
             "leaf_round_trip_seconds", "s", None),
        _over_time("from", "sending"),
        _over_time("to", "receiving"),
    ], [variable("block", "Leaf or block", f"label_values({metric('leaf_flows')}, from)", True)])
