"""One host and its NICs: probes from the analyzer, and counters from its agent."""

from .board import dashboard, variable
from .links import Json
from .panels import Column, graph, states, table
from .promql import FABRIC, by, metric, rate
from .shared import CROSSING, incident_table, link_graph, link_table

_HOST = 'host="$host"'
_LISTED = "In a large fabric only the worst hosts and the suspects have these series."


def _counts(title: str, description: str, unit: str, counts: dict[str, str],
            factor: str = "") -> Json:
    """`counts` are by legend."""
    return graph(title, f"{description} From the host's agent.", unit, {
        f"{{{{device}}}} {legend}": f"{factor}sum by (device) ({rate(f'nic_{it}', _HOST)})"
        for legend, it in counts.items()}, 8)


def _probes(title: str, description: str, counts: dict[str, str]) -> Json:
    return graph(title, description, "pps",
                 {f"{{{{port}}}} {legend}": by("port", rate(f"agent_{it}", _HOST))
                  for legend, it in counts.items()}, 8)


def build() -> Json:
    incidents = metric("incident_info", _HOST)
    hosts = ('label_values({__name__=~"fabricscope_agent_flows|fabricscope_worst_host_loss_ratio", '
             f"{FABRIC}}}, host)")
    facts = "device, model, firmware, driver, transceiver"
    return dashboard("host", "Host and NIC", "One host, and its NICs.", [
        incident_table("Incidents at this host", incidents, 5),
        link_graph("Loss across its cables", f"{CROSSING} {_LISTED}", "percentunit",
                   metric("worst_link_loss_ratio", _HOST), 8),
        graph("Delay: network or host", "What queues add to its round trips, beside the time that "
              f"its probes spend in it and its peers. {_LISTED}", "s",
              {"added in the network": by("", metric("worst_host_added_delay_seconds", _HOST)),
               "in the hosts": by("", metric("worst_host_delay_seconds", _HOST))}, 8),
        link_graph("Pauses on its cables", "Pauses on the link into a host come from its NIC, "
                   f"which cannot keep up. {_LISTED}", "pps",
                   metric("worst_link_pauses_per_second", _HOST), 8),
        link_table("Its cables", f"Click a switch's port for the other end. {_LISTED}", "loss",
                   metric("worst_link_loss_ratio", _HOST)),
        _counts("Traffic", "By NIC.", "bps", {"out": "tx_bytes", "in": "rx_bytes"}, "8 * "),
        _counts("Errors and discards", "Errors point to the cable. Discards mean that the host did "
                "not take packets fast enough.", "pps",
                {"errors": "rx_errors", "symbol errors": "rx_symbol_errors",
                 "discards": "rx_discards"}),
        _counts("RDMA recovery", "A job notices far fainter loss than probes do.", "pps",
                {"retransmissions": "retransmits", "timeouts": "ack_timeouts",
                 "gaps seen": "rx_out_of_sequence"}),
        _counts("Congestion control", "Normal under load.", "pps",
                {"told to slow down": "rx_cnps", "marked packets": "rx_ecn_marks"}),
        _probes("Probes", "Fewer answers than probes is loss, or a peer that is away.",
                {"sent": "probes_sent", "answered": "answers_received"}),
        _probes("The host's own trouble", "None of this is held against the network.",
                {"refused sends": "send_failures", "receive overruns": "receive_overruns"}),
        states("NICs up", "A gap is a NIC that was not read. From the host's agent.",
               {"{{device}}": f"min by (device) ({metric('nic_up', _HOST)})"}),
        table("NICs", "Look for the odd one out.", facts,
              [Column("speed", by("device", metric("nic_speed_gbps", _HOST)), "Gbits"),
               Column("", by(facts, metric("nic_info", _HOST)))], sort_by="device"),
    ], [variable("host", "Host", hosts)], incidents)
