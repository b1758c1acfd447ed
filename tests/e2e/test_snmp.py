"""Polling by SNMP: Debian's snmpd, recordings of real switches, and switches that misbehave."""

import os
import shutil
import socket
import subprocess
from itertools import pairwise
from pathlib import Path

from .poller import PollerTest, Switch, need_server, need_tools, sample
from .snmp_responder import (COUNTER32, COUNTER64, GAUGE, GENERAL_ERROR, IF_TABLE, IF_X_TABLE,
                             INTEGER, STRING, TICKS, TOO_BIG, UPTIME, Oid, Responder, Table,
                             Value, interface)
from .survey_tap import SurveyTap

# Every secret of these tests has this in it.
SECRET = "s3cr3t"
COMMUNITY, AUTH, PRIVACY = f"{SECRET}-community", f"{SECRET}-auth", f"{SECRET}-privacy"
# A user for each pair of protocols, as the agent and as snmpd name them.
PROTOCOLS = [("md5", "aes"), ("sha", "aes"), ("sha-224", "aes-192"), ("sha-256", "aes-256"),
             ("sha-384", "aes"), ("sha-512", "aes-256"), ("sha", "aes-256")]
ENGINE = "0x80001f880401020304"
IN_OCTETS, IN_ERRORS = f"{IF_X_TABLE}.6.1", f"{IF_TABLE}.14.1"


def free_udp_address() -> str:
    with socket.socket(type=socket.SOCK_DGRAM) as holder:
        holder.bind(("127.0.0.1", 0))
        return f"127.0.0.1:{holder.getsockname()[1]}"


def loopback_bytes() -> int:
    line, = (line for line in Path("/proc/net/dev").read_text().splitlines() if " lo:" in line)
    return int(line.split(":")[1].split()[0])


class SnmpTest(PollerTest):
    def v2c(self, name: str, address: str, community: str = COMMUNITY,
            profile: str = "snmp") -> Switch:
        return {"name": name, "profile": profile, "address": address,
                "community_file": self.write(f"{name}.community", community + "\n")}

    def respond(self, *readings: dict[str, Value]) -> Responder:
        """A switch with the port swp1, whose successive readings have these values."""
        tables = [Table({UPTIME: (TICKS, 10**6), **interface(1, "swp1"), **values})
                  for values in readings or (interface(1, "swp1"),)]
        responder = Responder(tables[0])
        responder.upcoming = tables
        self.addCleanup(responder.close)
        return responder


class Snmpd(SnmpTest):
    def setUp(self) -> None:
        super().setUp()
        self.address = free_udp_address()
        self.bytes_before = loopback_bytes()
        self.snmpd = self.start_snmpd("snmpd")

    def start_snmpd(self, name: str, *more: str) -> "subprocess.Popen[bytes]":
        """Each name has an engine of its own, unless `more` lines say otherwise."""
        lines = [*more, f"rocommunity {COMMUNITY} 127.0.0.1",
                 "rocommunity narrow 127.0.0.1 .1.3.6.1.2.1.1",
                 f"createUser plain SHA {AUTH}", "rouser plain auth",
                 f"createUser barred SHA {AUTH} AES {PRIVACY}"]
        for auth, privacy in PROTOCOLS:
            lines += [f"createUser {auth}.{privacy} {auth.upper()} {AUTH} {privacy.upper()} "
                      + PRIVACY, f"rouser {auth}.{privacy} priv"]
        process = self.spawn(
            name, [need_server("snmpd"), "-f", "-Lo", "-r", "-C", "-I", "-smux", "-c",
                   self.write(f"{name}.conf", "\n".join(lines) + "\n"), f"udp:{self.address}"],
            {"MIBS": "", "SNMP_PERSISTENT_DIR": str(self.directory / f"{name}-state")})
        self.await_log(name, process, "NET-SNMP version")
        return process

    def v3(self, name: str, auth: str = AUTH, privacy: str | None = PRIVACY,
           **more: str) -> Switch:
        switch = {"name": name, "profile": "snmp", "address": self.address, "username": "sha.aes",
                  "auth_password_file": self.write(f"{name}.auth", auth + "\n"), **more}
        if privacy:
            switch["privacy_password_file"] = self.write(f"{name}.privacy", privacy + "\n")
        return switch

    def test_v2c_and_every_v3_protocol_read_the_kernels_counters(self) -> None:
        switches = [self.v2c("v2c", self.address), self.v3("plain", privacy=None, username="plain")]
        switches += [self.v3(f"{auth}.{privacy}", username=f"{auth}.{privacy}", auth_protocol=auth,
                             privacy_protocol=privacy) for auth, privacy in PROTOCOLS]
        polled = self.once(*switches)
        for name in (switch["name"] for switch in switches):
            port = polled.port(name, "lo")
            self.assertEqual((name, polled.problem(name), port.get("up")), (name, "", 1))
            self.assertTrue(self.bytes_before <= int(port["rx_bytes"]) <= loopback_bytes(), port)

    def test_each_failure_costs_one_switch_and_names_its_cause(self) -> None:
        causes = [
            (self.v2c("community", self.address, f"wrong-{SECRET}"), "a wrong community"),
            (self.v2c("view", self.address, "narrow"), "check what its SNMP view allows"),
            (self.v2c("absent", free_udp_address()), "no answer from 127.0.0.1"),
            (self.v3("absent3", address=free_udp_address()), "no answer from 127.0.0.1"),
            (self.v3("auth", auth=f"wrong-{SECRET}"), "check auth_password_file"),
            (self.v3("hash", auth_protocol="md5"), "auth_protocol"),
            (self.v3("privacy", privacy=f"wrong-{SECRET}"), "privacy"),
            (self.v3("unencrypted", privacy=None), "does not let this user read"),
            (self.v3("short", auth=SECRET), "shorter than SNMP's 8 characters"),
            (self.v3("stranger", username="stranger"), "does not know the username"),
            (self.v3("barred", username="barred"), "does not let this user read"),
            (self.v3("no-file", auth_password_file="missing"), "missing"),
        ]
        polled = self.once(self.v2c("good2", self.address), self.v3("good3"),
                           *(switch for switch, _ in causes))
        for switch, cause in causes:
            self.assertIn(cause, polled.problem(switch["name"]), switch["name"])
        self.assertEqual({name for name, up in polled.sources().items() if up},
                         {"good2", "good3"}, polled.log)
        self.assertNotIn("privacy", polled.problem("absent3"))
        self.assertNotIn(SECRET, polled.text + polled.log)

    def test_switches_made_from_one_image_share_an_engine_id(self) -> None:
        clones = []
        for boots in (1, 50):
            self.address = free_udp_address()
            self.start_snmpd(f"clone-{boots}", f"exactEngineID {ENGINE}", f"oldEngineID {ENGINE}",
                             f"engineBoots {boots}", f"createUser own SHA {AUTH}{boots}",
                             "rouser own auth")
            clones.append(self.v3(f"clone-{boots}", f"{AUTH}{boots}", None, username="own"))
        polled = self.once(*clones)
        self.assertEqual((polled.sources(), polled.log), ({"clone-1": 1, "clone-50": 1}, ""))

    def test_a_switch_that_restarts_between_readings_has_a_new_clock(self) -> None:
        self.address = free_udp_address()
        engine = [f"exactEngineID {ENGINE}", f"oldEngineID {ENGINE}"]
        first = self.start_snmpd("first", *engine, "engineBoots 1")
        poller = self.start_poller(self.v3("leaf"))
        poller.await_sources({"leaf": 1})
        first.kill()
        first.wait()
        self.start_snmpd("second", *engine, "engineBoots 2", f"override .{IF_TABLE}.4.1 integer 77")
        poller.await_value("leaf", "lo", "mtu_bytes", 77)

    def test_the_library_leaves_no_files_and_no_messages(self) -> None:
        home = self.directory / "home"
        home.mkdir()
        polled = self.once(self.v3("leaf"), wrapper=[
            "env", f"HOME={home}", f"SNMP_PERSISTENT_DIR={home}/state", "MIBS=+NO-SUCH-MIB"])
        self.assertEqual((polled.sources(), polled.log), ({"leaf": 1}, ""))
        self.assertEqual(list(home.iterdir()), [])

    def test_a_corrected_password_and_a_new_engine_need_no_restart(self) -> None:
        poller = self.start_poller(self.v3("leaf", auth=f"wrong-{SECRET}"))
        poller.await_sources({"leaf": 0})
        self.write("leaf.auth", AUTH)
        poller.await_sources({"leaf": 1})
        self.snmpd.kill()
        self.snmpd.wait()
        self.start_snmpd("replacement")
        self.eventually("the new engine to be read",
                        lambda: poller.scrape().log.count("can be read again") == 2)
        polled = poller.await_sources({"leaf": 1})
        self.assertNotIn(SECRET, polled.text + polled.log + self.log_of("collector"))


class Recordings(SnmpTest):
    def replay(self, recording: str, profile: str) -> Switch:
        need_tools("snmpsimd")
        for folder in ("data", "cache"):
            (self.directory / folder).mkdir()
        shutil.copyfile(sample(f"snmp/{recording}"),
                        self.directory / "data" / f"public{Path(recording).suffix}")
        address = free_udp_address()
        argv = ["snmpsimd", "--v2c-arch", "--data-dir=data", "--cache-dir=cache",
                "--logging-method=stderr", f"--agent-udpv4-endpoint={address}"]
        if os.geteuid() == 0:
            # It will not run as root without being told whom to run as.
            argv += ["--process-user=nobody", "--process-group=nogroup"]
            self.directory.chmod(0o755)
            (self.directory / "cache").chmod(0o777)
        self.await_log("snmpsim", self.spawn("snmpsim", argv), "Listening at UDP")
        return self.v2c("leaf", address, "public", profile)

    def test_arista(self) -> None:
        switch = self.replay("arista-7150s.snmprec", "snmp-arista")
        polled = self.once(switch)
        self.assertEqual(len(polled.ports("leaf")), 59, polled.log)
        self.assert_has(polled.port("leaf", "Ethernet25"), {
            "up": 1, "speed_gbps": 0.1, "mtu_bytes": 1500, "rx_bytes": 19292610285,
            "tx_bytes": 23556819134, "rx_packets": 74919722, "rx_errors": 24066,
            "rx_crc_errors": 3427,  # The 32-bit column was recorded at 3426.
            "rx_pause_frames": 0, "rx_pfc_frames": 0})
        self.assert_has(polled.port("leaf", "Ethernet4"), {"up": 0, "speed_gbps": None})
        self.assert_has(polled.port("leaf", "Ethernet5"), {
            "rx_power_dbm[0]": -3.95, "tx_power_dbm[0]": -2.21})  # 0.4025 and 0.6015 mW
        self.assertEqual(polled.log, "")
        self.assertEqual(SurveyTap(self, switch).await_survey("leaf"), {
            "Ethernet47": {"aliases": ["00:1c:73:b4:fd:98"],
                           "switch": ["ZJ-BP-Bak-Arista", "Ethernet23"]},
            "Ethernet48": {"aliases": ["00:1c:73:b4:fd:99"],
                           "switch": ["ZJ-BP-Bak-Arista", "Ethernet24"]}})

    def test_onyx(self) -> None:
        polled = self.once(self.replay("onyx-sn2100.snmpwalk", "snmp-onyx"))
        self.assertEqual(len(polled.ports("leaf")), 55, polled.log)
        self.assert_has(polled.port("leaf", "Eth1/4/1"), {
            "up": 1, "speed_gbps": 25, "rx_bytes": 572274523399673, "tx_bytes": 687991721714581,
            "tx_discards": 11287020, "rx_crc_errors": None})
        self.assert_has(polled.port("leaf", "Eth1/9"), {
            "rx_power_dbm[0]": -2.28, "tx_power_dbm[0]": -2.13})  # 0.5917 and 0.6123 mW
        self.assertEqual(polled.log, "")


class Vendors(SnmpTest):
    def read(self, profile: str, values: dict[str, Value]) -> dict[str, float | str]:
        polled = self.once(self.v2c("leaf", self.respond(values).address, profile=profile))
        self.assertEqual(polled.log, "")
        return polled.port("leaf", "swp1")

    def test_sonics_per_port_pfc_counts_are_not_taken_for_sums(self) -> None:
        pfc = "1.3.6.1.4.1.9.9.813.1"
        port = self.read("snmp-sonic", {
            f"{pfc}.1.1.1.1": (COUNTER64, 30), f"{pfc}.1.1.2.1": (COUNTER64, 31),
            f"{pfc}.2.1.2.1.3": (COUNTER64, 30), f"{pfc}.2.1.3.1.3": (COUNTER64, 31),
            f"{pfc}.2.1.2.1.4": (COUNTER64, 40), f"{pfc}.2.1.3.1.4": (COUNTER64, 41)})
        self.assertEqual({key: value for key, value in port.items() if "pfc" in key},
                         {"tx_pfc_frames[3]": 30, "rx_pfc_frames[3]": 31,
                          "tx_pfc_frames[4]": 40, "rx_pfc_frames[4]": 41})

    def test_requests_are_pauses_sent_and_indications_pauses_received(self) -> None:
        for profile, sent, received, key in [
                ("snmp", "1.3.111.2.802.1.1.21.1.1.1.2.1", "1.3.111.2.802.1.1.21.1.1.1.3.1", ""),
                *((f"snmp-{vendor}", f"1.3.6.1.4.1.{sent}", f"1.3.6.1.4.1.{received}", "[3]")
                  for vendor, sent, received in [
                      ("arista", "30065.3.11.1.1.1.3.1.3", "30065.3.11.1.1.1.4.1.3"),
                      ("nxos", "9.9.813.1.2.1.2.1.3", "9.9.813.1.2.1.3.1.3"),
                      ("cumulus", "40310.2.2.3.1.11.1", "40310.2.2.3.1.10.1"),
                      ("onyx", "33049.15.1.2.1.5.1.3", "33049.15.1.2.1.3.1.3"),
                      ("junos", "2636.3.15.11.1.3.1.3", "2636.3.15.11.1.4.1.3")])]:
            with self.subTest(profile):
                port = self.read(profile, {sent: (COUNTER64, 1), received: (COUNTER64, 2)})
                self.assert_has(port, {f"tx_pfc_frames{key}": 1, f"rx_pfc_frames{key}": 2})

    def test_vendors_units(self) -> None:
        self.assert_has(self.read("snmp-onyx",
                                  {"1.3.6.1.4.1.33049.15.1.2.1.4.1.3": (COUNTER64, 7)}),
                        {"rx_pfc_seconds[3]": 0.007})
        self.assert_has(self.read("snmp-junos",
                                  {"1.3.6.1.4.1.2636.3.60.1.2.1.1.6.1.2": (INTEGER, -250)}),
                        {"rx_power_dbm[2]": -2.5})
        # Type dBm, scale milli, precision 0, the value, and status ok.
        sensor = {f"1.3.6.1.4.1.9.9.91.1.1.1.1.{column}.77": (INTEGER, value)
                  for column, value in enumerate([14, 8, 0, -3500, 1], start=1)}
        self.assert_has(self.read("snmp-nxos", {
            **sensor,
            "1.3.6.1.2.1.47.1.1.1.1.2.77": (STRING, "swp1 Lane 2 Transceiver Receive Power Sensor")
        }), {"rx_power_dbm[1]": -3.5})

    def test_a_narrow_column_stands_in_where_the_wide_one_has_no_row(self) -> None:
        wide, narrow = "1.3.6.1.2.1.10.7.11.1.2", "1.3.6.1.2.1.10.7.2.1.3"
        steady = interface(2, "swp2") | {f"{wide}.2": (COUNTER64, 9)}
        address = self.respond(steady | {f"{narrow}.1": (COUNTER32, 3)},
                               steady | {f"{narrow}.1": (COUNTER32, 4)}).address
        poller = self.start_poller(self.v2c("leaf", address))
        poller.await_value("leaf", "swp1", "rx_crc_errors", 4)
        self.assertEqual(poller.scrape().port("leaf", "swp2")["rx_crc_errors"], 9)

    def test_a_users_profile_extends_a_built_in_one(self) -> None:
        address = self.respond({"1.3.6.1.4.1.99999.1.1.5": (GAUGE, 10)}).address
        polled = self.once(self.v2c("leaf", address, profile="mine"), profiles=[
            {"name": "mine", "extends": "snmp", "read": [
                {"metric": "queue_bytes", "oid": "1.3.6.1.4.1.99999.1.{port}.{index}",
                 "first_index": 1, "scale": 256}]}])
        self.assert_has(polled.port("leaf", "swp1"), {"queue_bytes[4]": 2560, "up": 1})


class Misbehaviour(SnmpTest):
    def test_a_bad_reply_costs_its_switch_or_its_column(self) -> None:
        switches = {name: self.respond({IN_OCTETS: (COUNTER64, 5)})
                    for name in ["good", "cut", "noise", "looping", "failing", "small"]}
        switches["wordy"] = self.respond({IN_OCTETS: (STRING, "lots")})
        in_errors = tuple(map(int, IN_ERRORS.split(".")[:-1]))
        table = switches["good"].table
        switches["cut"].spoil = lambda reply: reply[:-7]
        switches["noise"].spoil = lambda reply: bytes(range(200))
        switches["looping"].answer = lambda oid, count: (
            table.after(in_errors, 1) if oid[:-1] == in_errors or oid == in_errors
            else table.after(oid, count))
        switches["failing"].answer = lambda oid, count: (
            GENERAL_ERROR if oid == in_errors else table.after(oid, count))
        switches["small"].answer = lambda oid, count: (
            TOO_BIG if count > 3 else table.after(oid, count))
        polled = self.once(*(self.v2c(name, it.address) for name, it in switches.items()))
        self.assertEqual({name for name, up in polled.sources().items() if not up},
                         {"cut", "noise"})
        for name, cause in [("cut", "malformed"), ("noise", "malformed"),
                            ("looping", "1.3.6.1.2.1.2.2.1.14 has rows out of order"),
                            ("failing", "1.3.6.1.2.1.2.2.1.14 (genError)"),
                            ("wordy", "rx_bytes of swp1 is 'lots'")]:
            self.assertIn(cause, polled.problem(name))
        self.assert_has(polled.port("failing", "swp1"), {"rx_bytes": 5, "rx_errors": None})
        self.assert_has(polled.port("wordy", "swp1"), {"rx_bytes": None, "rx_errors": 0})
        self.assertEqual(polled.port("small", "swp1"), polled.port("good", "swp1"))

    def test_a_failing_switch_is_asked_less_and_less_and_delays_no_other(self) -> None:
        good, empty, silent = self.respond(), self.respond(), self.respond()
        empty.upcoming = [Table({UPTIME: (TICKS, 1)})]
        silent.spoil = lambda reply: None
        self.start_poller(self.v2c("good", good.address), self.v2c("empty", empty.address),
                          self.v2c("silent", silent.address),
                          {"name": "silent3", "profile": "snmp", "address": free_udp_address(),
                           "username": "user", "auth_password_file": self.write("auth", AUTH)})
        self.eventually("four attempts", lambda: len(empty.readings_at) >= 4)
        for attempt, least_s in enumerate([1, 2, 4]):
            self.assertGreaterEqual(empty.readings_at[attempt + 1] - empty.readings_at[attempt],
                                    least_s)
        # Waiting for a silent one would take 4 s.
        self.assertLess(max(later - at for at, later in pairwise(good.readings_at)), 3)

    def test_a_column_that_never_answers_costs_itself_alone(self) -> None:
        switch = self.respond({IN_OCTETS: (COUNTER64, 5)})
        asked: list[Oid] = []

        def answer(oid: Oid, count: int) -> list[bytes]:
            asked.append(oid)
            return switch.table.after(oid, count)
        switch.answer = answer
        switch.spoil = lambda reply: None if asked[-1][-2:] == (1, 14) else reply
        polled = self.once(self.v2c("leaf", switch.address))
        self.assertIn("1.3.6.1.2.1.2.2.1.14 gets no usable answer", polled.problem("leaf"))
        self.assert_has(polled.port("leaf", "swp1"), {"rx_bytes": 5, "rx_errors": None})

    def test_a_column_that_fails_once_is_back_at_the_next_reading(self) -> None:
        switch = self.respond({IN_ERRORS: (COUNTER32, 9)})
        switch.answer = lambda oid, count: (
            GENERAL_ERROR if len(switch.readings_at) <= 2 and oid[-2:] == (1, 14)
            else switch.table.after(oid, count))
        poller = self.start_poller(self.v2c("leaf", switch.address))
        poller.await_value("leaf", "swp1", "rx_errors", 9)
        self.assertIn("genError", poller.scrape().problem("leaf"))


class Surveys(SnmpTest):
    LOCAL, REMOTE = "1.0.8802.1.1.2.1.3.7.1", "1.0.8802.1.1.2.1.4.1.1"

    def hearing(self, host: str, changed_at: int) -> dict[str, Value]:
        return {f"{self.LOCAL}.2.9": (INTEGER, 5), f"{self.LOCAL}.3.9": (STRING, "swp1\0"),
                f"{self.REMOTE}.6.0.9.1": (INTEGER, 3),
                f"{self.REMOTE}.7.0.9.1": (STRING, "\x0c\0\0\0\0\x01"),
                f"{self.REMOTE}.9.0.9.1": (STRING, host), f"{IF_TABLE}.9.1": (TICKS, changed_at),
                "1.3.6.1.2.1.4.20.1.2.192.0.2.1": (INTEGER, 1)}

    def test_a_new_neighbour_is_reported_and_broken_tables_are_no_problem(self) -> None:
        good = self.respond(self.hearing("gpu-01", 1), self.hearing("gpu-02", 2))
        broken = self.respond(self.hearing("gpu-03", 1))
        broken.answer = lambda oid, count: (
            GENERAL_ERROR if oid[:2] == (1, 0) and oid[-1] == 9 else broken.table.after(oid, count))
        tap = SurveyTap(self, self.v2c("good", good.address), self.v2c("broken", broken.address))
        for number, host in enumerate(["gpu-01", "gpu-02"], start=1):
            self.assertEqual(tap.await_survey("good", number), {
                "swp1": {"addresses": ["192.0.2.1"], "host": [host, "0c:00:00:00:00:01"]}})
        polled = tap.poller.await_sources({"good": 1, "broken": 1})
        self.assertEqual((tap.surveys["broken"], polled.problem("broken")), ([], ""))
        self.assertEqual(polled.port("broken", "swp1")["up"], 1)


class Counting(SnmpTest):
    """A total is the first value and every step that is believed."""

    def test_wraps_resets_and_impossible_steps(self) -> None:
        def octets(*values: int) -> list[dict[str, Value]]:
            return [{IN_OCTETS: (COUNTER64, value)} for value in values]

        renumbered: dict[str, Value] = {UPTIME: (TICKS, 500), **interface(1, "swp2"),
                                        **interface(2, "swp1")}
        stories: dict[str, tuple[list[dict[str, Value]], str, int]] = {
            "past-2-53": (octets(2**63 + 1, 2**63 + 2, 2**63 + 4), "rx_bytes", 2**63 + 4),
            "reload": (octets(10**9, 100, 107), "rx_bytes", 10**9 + 7),
            "zero-once": (octets(10**9, 0, 10**9 + 5, 10**9 + 7), "rx_bytes", 10**9 + 7),
            "beyond-line-rate": (octets(1000, 10**15, 10**15 + 7), "rx_bytes", 1007),
            "wrap": ([{IN_ERRORS: (COUNTER32, value)} for value in (2**32 - 3, 4)],
                     "rx_errors", 2**32 + 4),
            "cleared": ([{IN_ERRORS: (COUNTER32, value), f"{IF_X_TABLE}.19.1": (TICKS, at)}
                         for value, at in [(2**32 - 3, 0), (4, 900), (5, 900)]],
                        "rx_errors", 2**32 - 2),
            "restart": ([*octets(1000), renumbered | {f"{IF_X_TABLE}.6.2": (COUNTER64, 5000)},
                         renumbered | {f"{IF_X_TABLE}.6.2": (COUNTER64, 5007)}], "rx_bytes", 1007),
        }
        # A last reading, which changes something else, shows that the story has been told.
        end: dict[str, Value] = {f"{IF_X_TABLE}.15.{index}": (GAUGE, 800_000) for index in (1, 2)}
        poller = self.start_poller(*(
            self.v2c(name, self.respond(*readings, readings[-1] | end).address)
            for name, (readings, _, _) in stories.items()))
        for name, (_, key, total) in stories.items():
            with self.subTest(name):
                self.assertEqual(poller.await_value(name, "swp1", "speed_gbps", 800)[key], total)
