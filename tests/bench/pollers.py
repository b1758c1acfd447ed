#!/usr/bin/env python3
"""Measures the CPU time that one agent takes to poll many switches.

The shipped agent and collector run on loopback. Every port is up and busy, with a transceiver of
four lanes and eight queues. The switches are stand-ins, whose own CPU time is not counted.
"""

import argparse
import os
import re
import sys
import time
from pathlib import Path

ROOT = Path(__file__).resolve().parents[2]
sys.path[:0] = [str(ROOT / "tests"), str(ROOT / "deploy" / "lab")]
sys.dont_write_bytecode = True

from e2e import snmp_responder as snmp  # noqa: E402
from e2e.gnmi_server import Script  # noqa: E402
from e2e.gnmi_switch import GnmiSwitch  # noqa: E402
from e2e.gnmi_wire import notification  # noqa: E402
from e2e.poller import Poller, PollerTest, Switch  # noqa: E402

INTERVAL_S = 10
WARM_UP_S = 20
TARGET_CORES = 0.25
QUEUES, LANES = range(8), range(4)
STEP_BYTES = 10**11
STEP_PACKETS = STEP_BYTES // 4096


def snmp_table(ports: int, turn: int) -> snmp.Table:
    """With a row for every rule of snmp-arista."""
    values: dict[str, snmp.Value] = {snmp.UPTIME: (snmp.TICKS, 10**6 + turn * INTERVAL_S * 100)}
    for port in range(1, ports + 1):
        name = f"Ethernet{port}"
        values |= snmp.interface(port, name)
        columns: dict[str, snmp.Value] = {
            f"{snmp.IF_TABLE}.2": (snmp.STRING, name), f"{snmp.IF_TABLE}.4": (snmp.INTEGER, 9214),
            f"{snmp.IF_TABLE}.9": (snmp.TICKS, 5), f"{snmp.IF_X_TABLE}.19": (snmp.TICKS, 0)}
        for column, step in [(6, STEP_BYTES), (10, STEP_BYTES), (7, STEP_PACKETS),
                             (11, STEP_PACKETS)]:
            columns[f"{snmp.IF_X_TABLE}.{column}"] = (snmp.COUNTER64, (turn + 1) * step)
        for oid in [*(f"{snmp.IF_TABLE}.{column}" for column in (13, 19, 20)),
                    *(f"1.3.6.1.2.1.10.7.{it}" for it in ("2.1.3", "2.1.18", "10.1.3", "10.1.4")),
                    *(f"1.3.111.2.802.1.1.21.1.1.1.{column}" for column in (2, 3))]:
            columns[oid] = (snmp.COUNTER32, 0)
        for it in ("11.1.2", "11.1.6", "10.1.5", "10.1.6"):
            columns[f"1.3.6.1.2.1.10.7.{it}"] = (snmp.COUNTER64, 0)
        values |= {f"{oid}.{port}": value for oid, value in columns.items()}
        for it in ("11.1.1.1.3", "11.1.1.1.4", "11.1.2.1.4", "13.1.9.1.4"):
            values |= {f"1.3.6.1.4.1.30065.3.{it}.{port}.{queue}":
                       (snmp.COUNTER64, turn * 1000 if queue == 3 else 0) for queue in QUEUES}
        entities = ["Xcvr", *(f"DOM {it} Sensor" for it in (
            "RX Power", "TX Power", "TX Bias", "Temperature", "Voltage"))]
        for entity, what in enumerate(entities, start=port * 100):
            values[f"1.3.6.1.2.1.47.1.1.1.1.2.{entity}"] = (snmp.STRING, f"{what} for {name}")
            values[f"1.3.6.1.2.1.47.1.1.1.1.11.{entity}"] = (snmp.STRING, f"SN{entity:08}")
            for column, number in enumerate([6, 8, 4, 6015, 1], start=1):
                values[f"1.3.6.1.2.1.99.1.1.1.{column}.{entity}"] = (snmp.INTEGER, number)
    return snmp.Table(values)


def openconfig_samples(ports: int, turn: int, by_leaf: bool) -> dict[str, list[bytes]]:
    def notify(prefix: str, leaves: dict[str, object]) -> list[bytes]:
        parts = [dict([leaf]) for leaf in leaves.items()] if by_leaf else [leaves]
        return [notification(part, prefix, time.time_ns()) for part in parts]

    state, ethernet, queues, optics = [], [], [], []
    for port in range(1, ports + 1):
        name = f"Ethernet{port}"
        counts = {"octets": (turn + 1) * STEP_BYTES, "unicast-pkts": turn * STEP_PACKETS,
                  "multicast-pkts": turn, "broadcast-pkts": 0, "errors": 0, "discards": 0}
        state += notify(f"interfaces/interface[name={name}]/state", {
            "name": name, "oper-status": "UP", "admin-status": "UP", "last-change": 10**18,
            "ifindex": port, "transceiver": f"xcvr{port}", "counters/in-fcs-errors": 0,
            **{f"counters/{way}-{what}": count for way in ("in", "out")
               for what, count in counts.items()}})
        ethernet += notify(f"interfaces/interface[name={name}]/ethernet/state", {
            "port-speed": "SPEED_400GB", "counters/fec-corrected-blocks": turn * 100,
            **{f"counters/{it}": 0 for it in (
                "in-crc-errors", "in-symbol-error", "fec-uncorrectable-blocks",
                "in-mac-pause-frames", "out-mac-pause-frames", "in-jabber-frames")}})
        for queue in QUEUES:
            queues += notify(
                f"qos/interfaces/interface[interface-id={name}]/output/queues/queue[name={queue}]"
                "/state", {"transmit-pkts": turn, "transmit-octets": turn, "dropped-pkts": 0,
                           "ecn-marked-pkts": turn * (queue == 3), "max-queue-len": 4096})
        optics += notify(f"components/component[name=xcvr{port}]/transceiver", {
            "state/serial-no": f"SN{port:08}",
            **{f"physical-channels/channel[index={lane}]/state/{it}/instant": -1.5
               for lane in LANES for it in ("input-power", "output-power", "laser-bias-current")}})
    return {"/interfaces/interface/state": state, "/interfaces/interface/ethernet/state": ethernet,
            "/qos/interfaces/interface/output/queues/queue/state": queues,
            "/components/component/transceiver": optics}


def sonic_samples(ports: int, turn: int) -> dict[str, list[bytes]]:
    """A port has about 100 counters, of which most are not read."""
    counts = {f"ETHER_STATS_PKTS_{size}_OCTETS": turn for size in range(70)}
    counts |= {f"IF_IN_FEC_{it}_FRAMES": 0 for it in ("CORRECTABLE", "NOT_CORRECTABLE")}
    for way, side in [("IN", "RX"), ("OUT", "TX")]:
        counts |= {f"IF_{way}_OCTETS": (turn + 1) * STEP_BYTES, f"IF_{way}_ERRORS": 0,
                   f"IF_{way}_UCAST_PKTS": turn * STEP_PACKETS, f"IF_{way}_DISCARDS": 0,
                   f"PAUSE_{side}_PKTS": 0,
                   **{f"PFC_{it}_{side}_PKTS": turn * 1000 * (it == 3) for it in QUEUES}}
    names = {f"Ethernet{4 * port}": f"etp{port + 1}" for port in range(ports)}
    tables: dict[str, object] = {
        "COUNTERS_DB/COUNTERS/Ethernet*": dict.fromkeys(
            names.values(), {f"SAI_PORT_STAT_{it}": str(count) for it, count in counts.items()}),
        "COUNTERS_DB/COUNTERS/Ethernet*/Queues": {
            f"{alias}:{queue}{suffix}": {f"SAI_QUEUE_STAT_{it}": "0" for it in fields}
            for alias in names.values() for queue in QUEUES for suffix, fields in [
                ("", ["PACKETS", "BYTES", "DROPPED_PACKETS", "DROPPED_BYTES",
                      "WRED_ECN_MARKED_PACKETS"]), (":periodic", ["SHARED_WATERMARK_BYTES"])]},
        "APPL_DB/PORT_TABLE": {name: {"alias": alias, "oper_status": "up", "admin_status": "up",
                                      "speed": "400000", "mtu": "9100"}
                               for name, alias in names.items()},
        "STATE_DB/TRANSCEIVER_INFO": {name: {"serial": f"SN-{name}"} for name in names},
        "STATE_DB/TRANSCEIVER_DOM_SENSOR": dict.fromkeys(names, {
            f"{side}{lane + 1}power": "-1.5" for side in ("rx", "tx") for lane in LANES}),
        "STATE_DB/TRANSCEIVER_DOM_THRESHOLD": dict.fromkeys(names, {"rxpowerlowwarning": "-9"})}
    return {path: [notification({path.split("/", 1)[1]: table})] for path, table in tables.items()}


def start_switches(bed: PollerTest, kind: str, count: int, ports: int, turns: int) -> list[Switch]:
    names = [f"leaf-{number}" for number in range(count)]
    if kind == "snmp":
        tables = [snmp_table(ports, turn) for turn in range(turns)]
        switches: list[Switch] = []
        for name in names:
            responder = snmp.Responder(tables[0])
            bed.addCleanup(responder.close)
            responder.upcoming = list(tables)
            switches.append({"name": name, "profile": "snmp-arista", "address": responder.address,
                             "community_file": bed.write("community", "public")})
        return switches
    samples = [sonic_samples(ports, turn) if kind == "sonic"
               else openconfig_samples(ports, turn, kind == "openconfig-leaves")
               for turn in range(turns)]
    script: Script = {path: [sample[path] for sample in samples] for path in samples[0]}
    target = GnmiSwitch(bed, script)
    return [target.entry(name, kind.removesuffix("-leaves")) for name in names]


def cpu_seconds(poller: Poller) -> float:
    fields = Path(f"/proc/{poller.daemon.process.pid}/stat").read_text().rsplit(")")[-1].split()
    return (int(fields[11]) + int(fields[12])) / os.sysconf("SC_CLK_TCK")


def measure(bed: PollerTest, kind: str, count: int, ports: int, seconds: int) -> bool:
    elapsed = (WARM_UP_S + seconds) // INTERVAL_S
    switches = start_switches(bed, kind, count, ports, elapsed + 3)
    poller = bed.start_poller(*switches, interval_s=INTERVAL_S)
    time.sleep(WARM_UP_S)
    began, used = time.monotonic(), cpu_seconds(poller)
    time.sleep(seconds)
    cores = (cpu_seconds(poller) - used) / (time.monotonic() - began)
    status = Path(f"/proc/{poller.daemon.process.pid}/status").read_text()
    peak_mb = int(re.findall(r"VmHWM:\s+(\d+)", status)[0]) / 1024

    used = cpu_seconds(poller)
    polled = poller.scrape()
    scrape_s = cpu_seconds(poller) - used
    # Each sample adds one step, so this tells how many the agent has taken in. A switch's first
    # may be an interval late, and its last may be on the way.
    samples = [int(it) // STEP_BYTES for it in re.findall(
        r"^fabricscope_switch_rx_bytes_total\S+ (\d+)", polled.text, re.MULTILINE)]
    kept_up = (len(samples) == count * ports and min(samples) >= elapsed - 1
               and not any(polled.sources("errors_total").values()))
    print(f"| {kind} | {cores:.3f} | {peak_mb:.0f} | {polled.text.count('} ')} | {scrape_s:.2f} | "
          f"{'yes' if kept_up else 'NO'}, {min(samples, default=0)} of {elapsed} |", flush=True)
    return kept_up and cores <= TARGET_CORES


def main() -> int:
    kinds = ["snmp", "openconfig", "sonic", "openconfig-leaves"]
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--kind", action="append", choices=kinds,
                        help="openconfig-leaves sends each leaf as a message (the other three)")
    parser.add_argument("--switches", type=int, default=64)
    parser.add_argument("--ports", type=int, default=128)
    parser.add_argument("--seconds", type=int, default=120)
    options = parser.parse_args()
    print("| Kind | Cores | Peak MB | Series | CPU s for a scrape | Kept up, samples |\n"
          + "| --- " * 6 + "|")
    met = True
    for kind in options.kind or kinds[:3]:
        bed = PollerTest()
        try:
            bed.setUp()
            met &= measure(bed, kind, options.switches, options.ports, options.seconds)
        finally:
            bed.doCleanups()
    return 0 if met else 1


if __name__ == "__main__":
    sys.exit(main())
