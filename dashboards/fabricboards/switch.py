"""One switch and its links: probes from the analyzer, and counters from its poller."""

from .board import dashboard, variable
from .links import Json
from .panels import Column, graph, states, table
from .promql import at_switch, by, metric, rate, relabel
from .shared import CROSSING, incident_table, link_graph, link_table

_PORTS = ('device="$switch"', 'port=~"$port"')
_LISTED = "In a large fabric only the worst links and the suspects have these series."


def _counts(title: str, description: str, unit: str, counts: dict[str, str], parts: str = "",
            factor: str = "") -> Json:
    """`counts` are by legend. A switch may keep them whole, or only by `parts`."""
    def query(count: str) -> str:
        whole = rate(f"switch_{count}", *_PORTS)
        if parts:
            whole += f" or sum without ({parts}) ({rate(f'switch_{count}_by_{parts}', *_PORTS)})"
        return f"topk(8, {factor}{by('port', whole)})"
    return graph(title, f"{description} From the switch's poller.", unit,
                 {f"{{{{port}}}} {legend}": query(it) for legend, it in counts.items()}, 8)


def _level(name: str) -> str:
    return by("switch, port", relabel(metric(f"switch_{name}", *_PORTS), "switch", "device"))


def _names(label: str, *queries: str) -> str:
    return f"query_result(group by ({label}) ({' or '.join(queries)}))"


def _lately(name: str, *matchers: str) -> str:
    return f"last_over_time({metric(name, *matchers)}[$__range])"


def build() -> Json:
    chosen = 'switch="$switch"'
    incidents = " or ".join(metric("incident_info", it) for it in (chosen, f"far_{chosen}"))
    # The pollers know every switch that is polled, and the analyzer those that are in trouble.
    switches = _names("switch", relabel(metric("switch_up"), "switch", "device"),
                      _lately("worst_switch_loss_ratio"), _lately("worst_leaf_loss_ratio"),
                      _lately("worst_link_loss_ratio"))
    ports = _names("port", metric("switch_up", _PORTS[0]), _lately("worst_link_loss_ratio", chosen))
    downs = (f"increase({metric('switch_link_downs_total', *_PORTS)}[$__rate_interval]) or "
             f"resets({metric('switch_up', *_PORTS)}[$__rate_interval])")
    return dashboard("switch", "Link and switch", "One switch, and the links at its ports.", [
        incident_table("Incidents at this switch", incidents, 5),
        link_graph("Loss across its links", f"{CROSSING} {_LISTED}", "percentunit",
                   at_switch("worst_link_loss_ratio")),
        link_graph("Added delay across its links",
                   f"How far round trips are above their baselines. {_LISTED}", "s",
                   at_switch("worst_link_added_delay_seconds")),
        link_table("Its links", "Damage is counted by the receiver: click the other end of a link "
                   f"for its counters. {_LISTED}", "loss", at_switch("worst_link_loss_ratio")),
        _counts("Traffic", "The busiest ports.", "bps", {"out": "tx_bytes", "in": "rx_bytes"},
                factor="8 * "),
        _counts("Errors received", "CRC and symbol errors point to the cable or its transceivers.",
                "pps", {"any": "rx_errors", "CRC": "rx_crc_errors", "symbol": "rx_symbol_errors"}),
        _counts("Discards", "On the way out, a full queue. On the way in, too little headroom, an "
                "ACL or no route.", "pps", {"out": "tx_discards", "in": "rx_discards"}, "queue"),
        _counts("Priority pauses", "A port that sends them cannot keep up. Some are normal.", "pps",
                {"sent": "tx_pfc_frames", "received": "rx_pfc_frames"}, "priority"),
        graph("Light received", "The weakest lane of each port. A fall comes before errors.", "dBm",
              {"{{port}}": "bottomk(8, min by (port) ("
               f"{metric('switch_rx_power_dbm_by_lane', *_PORTS)} > -30))"}, 8, signed=True),
        graph("Link downs", "Flaps. Where the switch does not count them, short ones are missed.",
              "none", {"{{port}}": f"topk(8, {by('port', downs)})"}, 8),
        states("Ports up", "A gap is a port that was not read. From the switch's poller.",
               {"{{port}}": by("port", metric("switch_up", *_PORTS))}, 10),
        table("Speeds and sizes", "What each link has trained to.", "switch, port",
              [Column("speed", _level("speed_gbps"), "Gbits"),
               Column("MTU", _level("mtu_bytes"), "none")],
              height=10, sort_by="port"),
    ], [variable("switch", "Switch", switches), variable("port", "Port", ports, True)], incidents)
