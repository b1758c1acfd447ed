"""Pollers, a collector and an analyzer together: from a switch's counters to the command line."""

import json
import time
from typing import Any

from .gnmi_switch import PASSWORD, GnmiSwitch
from .gnmi_wire import notification
from .poller import PollerTest, Switch
from .snmp_responder import (COUNTER32, COUNTER64, IF_TABLE, IF_X_TABLE, TICKS, UPTIME, Responder,
                             Table, interface)


class PollersTest(PollerTest):
    def start_servers(self, switches: list[Switch]) -> None:
        self.collector = self.start_collector(switches)
        self.analyzer = self.start("analyzer", collector_url=self.collector.url)

    def ask(self, *arguments: str) -> str:
        outcome = self.run_program("fabricscope", *arguments, "--analyzer", self.analyzer.url)
        return outcome.stdout

    def ask_json(self, *arguments: str) -> Any:
        return json.loads(self.ask(*arguments, "--json") or "{}")

    def sources(self, key: str) -> dict[str, str]:
        return {it["name"]: it.get(key, "")
                for it in self.ask_json("status").get("counter_sources", [])}

    def snmp_switch(self, name: str, errors_per_reading: int = 0) -> Switch:
        tables = [Table({UPTIME: (TICKS, 10**6), **interface(1, "swp1"),
                         f"{IF_X_TABLE}.6.1": (COUNTER64, turn * 10**9),
                         f"{IF_TABLE}.14.1": (COUNTER32, min(turn, 4) * errors_per_reading)})
                  for turn in range(100)]
        responder = Responder(tables[0])
        responder.upcoming = tables
        self.addCleanup(responder.close)
        return {"name": name, "profile": "snmp", "address": responder.address,
                "community_file": self.write("community", "public")}


class Sharing(PollersTest):
    def test_pollers_divide_the_switches_and_take_over_from_one_that_is_killed(self) -> None:
        switches = [self.snmp_switch(f"leaf-{number}") for number in range(8)]
        names = {switch["name"] for switch in switches}
        self.start_servers(switches)
        first, second = (self.start_poller(*switches, name=name, collector=self.collector)
                         for name in ("poller-a", "poller-b"))

        def divided() -> bool:
            shares = [(name, it.name) for it in (first, second) for name in it.scrape().sources()]
            return (sorted(shares) == sorted(self.sources("reader").items())
                    and len(shares) == len(names) and len(set(dict(shares).values())) == 2)

        self.eventually("each switch to have one reader, and each poller a share", divided)
        second.daemon.process.kill()
        # The collector waits out 25 s of silence, which may have begun 10 s ago.
        time.sleep(15)
        first.await_sources(dict.fromkeys(names, 1))
        self.eventually("status to say so",
                        lambda: self.sources("reader") == dict.fromkeys(names, "poller-a")
                        and self.sources("state") == dict.fromkeys(names, "ok"))


class Views(PollersTest):
    def test_status_port_and_top_show_what_was_polled_and_what_was_not(self) -> None:
        target = GnmiSwitch(self, {"/interfaces/interface/state": [
            [notification({"interfaces/interface[name=swp1]/state/oper-status": "UP"})]]})
        switches = [self.snmp_switch("clean"), self.snmp_switch("dirty", errors_per_reading=250),
                    target.entry("partial"), target.entry("locked", password=f"not-{PASSWORD}")]
        self.start_servers(switches)
        self.start_poller(*switches, collector=self.collector)

        self.eventually("every switch's news", lambda: self.sources("state") == {
            "clean": "ok", "dirty": "ok", "partial": "partial", "locked": "failing"})
        self.assertIn("refuses the credentials", self.sources("problem")["locked"])
        self.assertEqual(self.sources("protocol")["locked"], "gnmi")

        def near(kind: str) -> dict[str, float]:
            end = self.ask_json("port", "dirty:swp1")["near"]
            return {it["name"]: it.get("value") for it in end.get(kind, [])}

        self.eventually("all the errors", lambda: near("counts").get("rx_errors") == 1000)
        self.assert_has(near("levels"), {"up": 1, "speed_gbps": 400})
        self.assertRegex(self.ask("port", "dirty:swp1"), r"speed_gbps +400")
        self.assertIn("refuses the credentials", " ".join(self.ask("port", "locked:swp1").split()))
        self.assertEqual([it["name"] for it in self.ask_json("top", "--by", "errors")["ranking"]],
                         ["dirty:swp1"])
        self.assertIn("dirty:swp1", self.ask("top"))

        # Nor is it in the collector's database or the poller's spool.
        self.assertNotIn(PASSWORD, self.ask("status", "--json"))
        self.assertEqual([path.name for path in self.directory.rglob("*")
                          if path.is_file() and path.suffix != ".password"
                          and PASSWORD.encode() in path.read_bytes()], [])
