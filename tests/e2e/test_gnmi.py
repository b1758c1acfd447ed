"""Polling by gNMI over real gRPC and TLS, from a server that replays captures of real switches."""

import json
import signal
from collections.abc import Iterator
from typing import Any

from .gnmi_server import Script
from .gnmi_switch import PASSWORD, GnmiSwitch, make_identity
from .gnmi_wire import notification
from .poller import PollerTest, sample
from .survey_tap import SurveyTap

STATE = "/interfaces/interface/state"
ETHERNET = "/interfaces/interface/ethernet/state"
QUEUES = "/qos/interfaces/interface/output/queues/queue/state"
OPTICS = "/components/component/transceiver"
SWP1 = "interfaces/interface[name=swp1]"


def captured(name: str) -> Iterator[tuple[int, bytes]]:
    """The notifications that gnmic printed, each with its timestamp."""
    text = sample(f"gnmi/{name}").read_text().lstrip("[ \n")
    while text.startswith("{"):
        printed, end = json.JSONDecoder().raw_decode(text)
        text = text[end:].lstrip(", \n")
        values = {update["Path"]: value for update in printed["updates"]
                  for value in update["values"].values()}
        yield printed["timestamp"], notification(values, printed.get("prefix", ""),
                                                 printed["timestamp"])


def replayed(*names: str) -> list[list[bytes]]:
    return [[message for name in names for _, message in captured(name)]]


def counting(*octets: int) -> Script:
    """A switch that takes every subscription, and whose samples have these counts."""
    return {STATE: [[notification({f"{SWP1}/state/counters/in-octets": it})] for it in octets],
            ETHERNET: [[notification({f"{SWP1}/ethernet/state/port-speed": "SPEED_400GB"})]],
            QUEUES: [[]], OPTICS: [[]]}


def sonic_table(name: str) -> Any:
    return json.loads(sample(f"sonic/{name}.json").read_text())


class Captures(PollerTest):
    def test_arista_state_counters_and_optics(self) -> None:
        switch = GnmiSwitch(self, counting(0) | {
            STATE: replayed("arista-get-oper-status.json", "arista-get-interface-state.json"),
            OPTICS: replayed("arista-get-optics.json")})
        polled = self.once(switch.entry())
        self.assert_has(polled.port("leaf", "Ethernet1"), {
            "up": 1, "enabled": 1, "rx_bytes": 111398, "tx_bytes": 117389, "rx_packets": 1460,
            "rx_crc_errors": 0, "mtu_bytes": None})
        self.assert_has(polled.port("leaf", "Port-Channel4"), {"up": 1, "rx_bytes": None})
        self.assertEqual(polled.port("leaf", "Ethernet49"), {"rx_power_dbm[0]": 1.15})
        self.assertEqual(polled.log, "")

    def test_aristas_days_old_timestamps_make_no_counter_stale(self) -> None:
        stream = list(captured("arista-subscribe-counters.json"))
        times = [at for at, _ in stream]
        self.assertGreater(max(times) - min(times), 7 * 86400 * 10**9)
        # After its first sample, the switch sent only the leaves that had changed.
        first = 1 + max(turn for turn, at in enumerate(times) if max(times) - at > 86400 * 10**9)
        messages = [message for _, message in stream]
        switch = GnmiSwitch(self, counting(0) | {
            STATE: [messages[:first], messages[first:], messages[-1:]]})
        poller = self.start_poller(switch.entry())
        port = poller.await_value("leaf", "Management1", "tx_bytes", 7377429265)
        self.assert_has(port, {"rx_bytes": 2585231070, "tx_packets": 30634035, "rx_errors": 0})
        polled = poller.scrape()
        self.assertEqual(polled.port("leaf", "Ethernet1")["rx_crc_errors"], 0)
        self.assertLess(polled.sources("age_seconds")["leaf"], 10)

    def test_a_vendors_own_paths_need_only_a_profile(self) -> None:
        native = "/Sysdb/hardware/archer/xcvr/status/all"
        switch = GnmiSwitch(self, {native: replayed("arista-get-eos-native-dom.json")})
        polled = self.once(switch.entry(profile="eos"), profiles=[
            {"name": "eos", "protocol": "gnmi",
             "subscribe": [{"path": native, "origin": "eos_native"}],
             "read": [{"metric": "link_recoveries", "path": native + "/{port}/xcvrStateChanges"}]}])
        self.assertEqual(polled.port("leaf", "Ethernet21"), {"link_recoveries": 1})

    def test_sonic_counts_by_alias_and_keeps_the_rest_by_name(self) -> None:
        ports = sonic_table("config_db-t0")["PORT"]
        ports["Ethernet68"]["oper_status"] = "up"
        alias = ports["Ethernet68"]["alias"]
        counters = {alias if name == "Ethernet68" else name: fields
                    for name, fields in sonic_table("COUNTERS_Ethernet_wildcard").items()}
        queues = {name.replace("Ethernet68", alias): fields
                  for name, fields in sonic_table("COUNTERS_Ethernet68_Queues").items()}
        tables = {
            "COUNTERS_DB/COUNTERS/Ethernet*": counters,
            "COUNTERS_DB/COUNTERS/Ethernet*/Queues": queues,
            "APPL_DB/PORT_TABLE": ports | {"PortInitDone": {"lanes": "0"}},
            "STATE_DB/TRANSCEIVER_INFO": {"Ethernet68": {"serial": "MT1706FT02064 "}},
            "STATE_DB/TRANSCEIVER_DOM_SENSOR": {"Ethernet68": {
                "rx1power": "0.3802", "rx2power": "-inf", "rx3power": "N/A", "tx1power": "-1.5"}},
            "STATE_DB/TRANSCEIVER_DOM_THRESHOLD": {"Ethernet68": {"rxpowerlowwarning": "-9.5"}}}
        switch = GnmiSwitch(self, {path: [[notification({path.split("/", 1)[1]: table})]]
                                   for path, table in tables.items()})
        polled = self.once(switch.entry(profile="sonic"))
        self.assert_has(polled.port("leaf", "Ethernet68"), {
            "up": 1, "speed_gbps": 40, "mtu_bytes": 9100, "rx_bytes": 0, "rx_crc_errors": 0,
            "rx_pfc_frames[7]": 2, "tx_pfc_frames[7]": 0, "tx_discards[3]": 0,
            "pfc_watchdog_trips[3]": 0, "queue_bytes[1]": 192, "queue_bytes[3]": 0,
            "transceiver": "MT1706FT02064", "rx_power_dbm[0]": 0.3802, "rx_power_dbm[1]": -40,
            "rx_power_dbm[2]": None, "tx_power_dbm[0]": -1.5, "rx_power_low_dbm": -9.5})
        self.assertEqual(polled.port("leaf", "Ethernet1")["rx_pfc_frames[7]"], 1)
        self.assertNotIn(alias, polled.ports("leaf"))
        self.assertEqual(polled.log, "")


class Surveys(PollerTest):
    def test_openconfig_leaves_and_json_and_a_neighbour_that_goes(self) -> None:
        lldp = "/lldp/interfaces/interface/neighbors"
        unit = "/interfaces/interface/subinterfaces/subinterface"
        script = counting(1) | {
            lldp: [[notification({f"lldp/{SWP1}/neighbors": {"openconfig-lldp:neighbor": [{
                "id": "7", "state": {"system-name": "spine-0", "port-id": "444c.a831.3edf",
                                     "port-id-type": "MAC_ADDRESS", "port-description": "Et2/1"},
                "capabilities": {"capability": [{"name": "openconfig-lldp-types:ROUTER",
                                                 "state": {"enabled": True}}]}}]}})]],
            f"{unit}/ipv4/addresses": [[notification(
                {"ipv4/addresses/address[ip=192.0.2.1]/state/prefix-length": 31},
                f"{SWP1}/subinterfaces/subinterface[index=0]")]],
            f"{unit}/ipv6/addresses": [[notification({f"{SWP1}/subinterfaces": {"subinterface": [{
                "index": 0, "ipv6": {"addresses": {"address": [
                    {"ip": "2001:db8::1"}, {"ip": "fe80::1"}]}}}]}})]]}
        switch = GnmiSwitch(self, script)
        tap = SurveyTap(self, switch.entry())
        addresses = {"addresses": ["192.0.2.1", "2001:db8::1"]}
        self.assertEqual(tap.await_survey("leaf"), {
            "swp1": {**addresses, "switch": ["spine-0", "Et2/1", "44:4c:a8:31:3e:df"]}})
        switch.play(script | {lldp: [[]], STATE: [[notification(
            {f"{SWP1}/state/oper-status": "DOWN"})]]})
        self.assertEqual(tap.await_survey("leaf", 2), {"swp1": addresses})
        self.assertEqual(tap.poller.scrape().problem("leaf"), "")

    def test_sonics_tables(self) -> None:
        tables = {
            "COUNTERS_DB/COUNTERS/Ethernet*": {"etp1": {"SAI_PORT_STAT_IF_IN_OCTETS": "1"}},
            "APPL_DB/PORT_TABLE": {"Ethernet0": {"alias": "etp1"}},
            "APPL_DB/LLDP_ENTRY_TABLE": {"Ethernet0": {
                "lldp_rem_sys_name": "spine-0", "lldp_rem_port_id": "Ethernet1",
                "lldp_rem_port_id_subtype": "5", "lldp_rem_sys_cap_enabled": "28 00"}},
            "APPL_DB/INTF_TABLE": {
                "Ethernet0": {"NULL": "NULL"}, "Ethernet0:fc00::71/126": {"family": "IPv6"},
                "Loopback0:10.1.0.32/32": {"family": "IPv4"}}}
        switch = GnmiSwitch(self, {path: [[notification({path.split("/", 1)[1]: table})]]
                                   for path, table in tables.items()})
        self.assertEqual(SurveyTap(self, switch.entry(profile="sonic")).await_survey("leaf"), {
            "Ethernet0": {"aliases": ["etp1"], "addresses": ["fc00::71"],
                          "switch": ["spine-0", "Ethernet1"]},
            "Loopback0": {"addresses": ["10.1.0.32"]}})


class Connections(PollerTest):
    def test_each_failure_costs_one_switch_and_names_its_cause(self) -> None:
        switch = GnmiSwitch(self, counting(2**64 - 1))
        strict = GnmiSwitch(self, counting(1), "--clients", str(make_identity(self, "client")),
                            name="strict")
        plain = GnmiSwitch(self, counting(1), name="plain", tls=False)
        make_identity(self, "other")
        self.write("garbled.crt", "-----BEGIN CERTIFICATE-----\nAAAA\n-----END CERTIFICATE-----\n")
        cleartext = {"tls": "false", "ca_file": None, "username": None, "password_file": None}
        good = [switch.entry("good"), switch.entry("named", server_name="switch.example"),
                strict.entry("mutual", certificate_file="client.crt", key_file="client.key"),
                plain.entry("cleartext") | cleartext]
        causes = [
            (switch.entry("password", password=f"not-{PASSWORD}"), "refuses the credentials"),
            (switch.entry("anonymous", username=None, password_file=None), "the credentials"),
            (switch.entry("authority", ca_file="other.crt"), "check ca_file and server_name"),
            (switch.entry("system", ca_file=None), "check ca_file and server_name"),
            (switch.entry("misnamed", server_name="other.example"), "server_name"),
            (switch.entry("garbled", ca_file="garbled.crt"), "check ca_file"),
            (switch.entry("not-pem", ca_file="good.password"), "good.password is not PEM"),
            (switch.entry("no-tls") | cleartext, "it may want TLS"),
            (plain.entry("too-much-tls"), "does not speak TLS"),
            (strict.entry("no-certificate"), "certificate_file"),
            (strict.entry("odd-key", certificate_file="client.crt", key_file="other.key"),
             "key_file"),
            (switch.entry("absent", address=f"127.0.0.1:{self.reserve_port()}"), "refused"),
            (switch.entry("other-kind", profile="sonic"), "ended the subscription to"),
        ]
        polled = self.once(
            *({key: value for key, value in entry.items() if value is not None}
              for entry in [*good, *(entry for entry, _ in causes)]),
            wrapper=["env", "GRPC_VERBOSITY=debug", "GRPC_TRACE=http",
                     f"https_proxy={self.dead_url}"])
        for entry, cause in causes:
            with self.subTest(entry["name"]):
                self.assertIn(cause, polled.problem(entry["name"]).split("counters:")[1])
        self.assertEqual({name for name, up in polled.sources().items() if up},
                         {entry["name"] for entry in good}, polled.log)
        self.assertEqual(polled.port("good", "swp1")["rx_bytes"], 2**64 - 1)
        self.assertNotIn(PASSWORD, polled.text + polled.log)

    def test_a_switch_that_restarts_is_read_again_without_a_false_step(self) -> None:
        switch = GnmiSwitch(self, counting(1000, 1000, 1000, 1005))
        poller = self.start_poller(switch.entry())
        poller.await_value("leaf", "swp1", "rx_bytes", 1005)
        switch.process.kill()
        poller.await_sources({"leaf": 0})
        switch.play(counting(900_000))
        switch.start()
        poller.await_sources({"leaf": 1})
        switch.play(counting(900_002))
        self.assertEqual(poller.await_value("leaf", "swp1", "rx_bytes", 1007)["speed_gbps"], 400)


class Streams(PollerTest):
    def test_a_frozen_switch_is_noticed(self) -> None:
        switch = GnmiSwitch(self, counting(1))
        poller = self.start_poller(switch.entry())
        poller.await_sources({"leaf": 1})
        switch.process.send_signal(signal.SIGSTOP)
        self.assertIn("has stopped sending", poller.await_sources({"leaf": 0}).problem("leaf"))
        switch.process.send_signal(signal.SIGCONT)
        poller.await_sources({"leaf": 1})

    def test_a_refused_path_costs_only_its_values_and_is_tried_again(self) -> None:
        script = counting(1)
        switch = GnmiSwitch(self, {path: it for path, it in script.items() if path != ETHERNET})
        poller = self.start_poller(switch.entry())
        polled = poller.await_sources({"leaf": 1})
        self.assertEqual(polled.port("leaf", "swp1"), {"rx_bytes": 1})
        self.assertIn("ethernet/state: no such path", polled.problem("leaf"))
        switch.play(script)
        poller.await_value("leaf", "swp1", "speed_gbps", 400)

    def test_a_path_that_stalls_is_subscribed_to_again(self) -> None:
        script = counting(1)
        # Each subscription to it gets one sample.
        script[ETHERNET].append([])
        poller = self.start_poller(GnmiSwitch(self, script).entry())
        poller.await_value("leaf", "swp1", "speed_gbps", 400)
        self.eventually("the stall", lambda: "speed_gbps" not in poller.scrape().port(
            "leaf", "swp1"))
        self.assertIn("has stopped sending", poller.scrape().problem("leaf"))
        poller.await_value("leaf", "swp1", "speed_gbps", 400)

    def test_a_path_with_nothing_under_it_is_no_problem(self) -> None:
        poller = self.start_poller(GnmiSwitch(self, counting(*range(7))).entry())
        poller.await_value("leaf", "swp1", "rx_bytes", 6)
        self.assertEqual(poller.scrape().problem("leaf"), "")

    def test_a_malformed_message_costs_only_itself(self) -> None:
        for message, cause in [(b"\x0a\x7fcut short", "not gNMI"),
                               (notification({f"{SWP1}/state": b'{"counters": '}), "not JSON")]:
            script = counting(7)
            script[STATE][0].insert(0, message)
            polled = self.once(GnmiSwitch(self, script).entry())
            self.assertEqual(polled.port("leaf", "swp1")["rx_bytes"], 7)
            self.assertIn(cause, polled.problem("leaf"))
