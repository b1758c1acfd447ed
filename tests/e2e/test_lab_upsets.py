"""Clocks that jump, a full disk, and agents of another release."""

import os
import time
import unittest
from datetime import datetime

from fabriclab import Spec
from fabriclab.supervisor import DIRECTORY

from . import faked_clock
from .faked_clock import DAY_S
from .metrics import by_label
from .scenario import REPORTED_S, Scenario
from .secured import value_of

_LINK = "leaf-0:swp49->spine-0:swp1"


def _age_s(timestamp):
    return time.time() - datetime.fromisoformat(timestamp).timestamp()


class Upset(Scenario):
    def fake_clocks(self, offsets):
        for name, seconds in offsets.items():
            self.set_clock(name, seconds)
            self.lab.daemons.launchers[name] = faked_clock.launcher(
                f"{DIRECTORY}/{name}.offset", has_jemalloc=name in ("collector", "analyzer"))

    def set_clock(self, name, seconds):
        self.lab.sandbox.write(f"{DIRECTORY}/offset", faked_clock.offset(seconds))
        self.lab.sandbox.check(None, ["mv", f"{DIRECTORY}/offset", f"{DIRECTORY}/{name}.offset"])

    def expect_log(self, name, text):
        self.expect(f"{name} says '{text}'", lambda: text in self.lab.daemons.log(name), 40)

    def scrape(self, host):
        return self.lab.daemons.get(host, "/metrics")[1]

    def expect_diagnosis_in_true_time(self):
        self.expect_no_fault()
        self.assertEqual(self.lab.query("status")["probes_lost"], 0)
        self.expect("triage clears the hosts", lambda: self.lab.query(
            "triage", "gpu-[01-04]", "--since", "10s")["network"] == "cleared", 60)
        incident = self.break_and_diagnose(_LINK, 20, "packet_loss")
        self.assertTrue(-5 < _age_s(incident["opened_at"]) < 45, incident["opened_at"])


class Mistakes(Upset):
    def test_jumps_of_every_daemons_clock_change_nothing(self):
        self.start_lab(Spec(tls=True, snmp=False), daemons=False)
        daemons = self.lab.daemons
        self.fake_clocks(dict.fromkeys(["gpu-01", "gpu-02", "collector", "analyzer"], 0))
        daemons.start_all()
        self.warm_up()
        # These are beyond every certificate's life, and beyond retention.
        for name, days in (("gpu-01", 5000), ("gpu-02", -5000), ("analyzer", -400)):
            self.set_clock(name, days * DAY_S)
            self.expect_log(name, f"clock has jumped {'forward' if days > 0 else 'back'} by")
        self.note("the collector restarts, so that they shake hands again")
        daemons.restart("collector")
        self.expect_ready("collector")
        self.set_clock("collector", 5000 * DAY_S)
        self.expect_log("collector", "clock has jumped forward by")
        daemons.restart("gpu-03")
        self.hold(REPORTED_S)
        self.expect_diagnosis_in_true_time()

        warnings = " ".join(self.lab.query("status")["warnings"])
        for name in ("collector", "analyzer"):
            self.assertIn(f"The {name} is keeping its own time", warnings)
        self.assertEqual(
            by_label(self.scrape("gpu-02"), "fabricscope_clock_jumps_total", "direction"),
            {"forward": 0, "back": 1})
        self.assertAlmostEqual(value_of(self.scrape("gpu-01"), "clock_lead_seconds"),
                               5000 * DAY_S, delta=1)
        for host in self.lab.fabric.hosts:
            self.assertEqual(value_of(self.scrape(host), "agent_collector_reachable"), 1, host)


class Corrections(Upset):
    def test_servers_follow_a_jump_that_agents_confirm(self):
        self.start_lab(Spec(snmp=False), daemons=False)
        self.fake_clocks({"collector": -3 * DAY_S, "analyzer": -3 * DAY_S})
        self.lab.daemons.start_all()
        self.assertGreater(_age_s(self.warm_up()["evidence_at"]), DAY_S)
        for name in ("analyzer", "collector"):
            self.set_clock(name, 0)
        self.expect("the evidence is of today",
                    lambda: abs(_age_s(self.lab.query("status")["evidence_at"])) < 60, 30)
        self.hold(REPORTED_S)
        self.expect_diagnosis_in_true_time()
        self.assertLess(abs(value_of(self.scrape("analyzer"), "clock_lead_seconds")), 1)


class FullDisk(Upset):
    def test_an_agent_probes_on_and_loses_no_report(self):
        self.start_lab(Spec(snmp=False), daemons=False)
        daemons, folder = self.lab.daemons, f"{DIRECTORY}/data/gpu-01"
        self.lab.sandbox.check(None, ["mkdir", "--parents", folder])
        self.lab.sandbox.check(None, ["mount", "--no-mtab", "-t", "tmpfs", "-o", "size=64k",
                                      "small", folder])
        self.lab.sandbox.write(f"{folder}/filler", "x" * 65536)
        daemons.start_all()
        self.warm_up()
        daemons.kill("collector")
        self.expect_log("gpu-01", "No space left on device; probing goes on, and reports wait")
        self.expect_log("gpu-01", "agent.state: No space left on device")
        failures = by_label(self.scrape("gpu-01"), "fabricscope_agent_write_failures_total", "file")
        self.assertTrue(failures["spool"] > 0 and failures["state"] > 0, failures)
        self.lab.sandbox.check(None, ["rm", f"{folder}/filler"])
        self.expect_log("gpu-01", "the spool can be written again")
        daemons.start("collector")
        self.expect("the spool is empty",
                    lambda: value_of(self.scrape("gpu-01"), "agent_spooled_reports") == 0, 30)
        self.assertEqual(value_of(self.scrape("gpu-01"), "agent_reports_dropped_total"), 0)
        self.expect_ready("analyzer")
        self.expect_no_fault()


@unittest.skipUnless(os.environ.get("FABRICSCOPE_OTHER_AGENT"), "run tests/mixed-releases")
class MixedReleases(Upset):
    def test_probe_each_other_without_loss_through_an_upgrade(self):
        self.start_lab(Spec(tls=True, snmp=False), daemons=False)
        daemons = self.lab.daemons
        other = os.path.abspath(os.environ["FABRICSCOPE_OTHER_AGENT"])
        daemons.programs |= {"gpu-01": other, "gpu-03": other}
        daemons.start_all()
        self.warm_up()
        self.hold(REPORTED_S)
        self.note("gpu-03 takes this release, with the other's data folder")
        del daemons.programs["gpu-03"]
        daemons.restart("gpu-03")
        self.hold(REPORTED_S)
        self.assertIn("resuming the plan kept on disk", daemons.log("gpu-03"))
        self.expect_no_fault()
        self.assertEqual(self.lab.query("status")["probes_lost"], 0)
        for host in self.lab.fabric.hosts:
            dropped = by_label(self.scrape(host), "fabricscope_agent_packets_dropped_total",
                               "reason")
            self.assertEqual(dropped["version"] + dropped["forged"], 0, host)
        # Only the other release's word, as prober and as responder, can show this one.
        self.break_and_diagnose(str(self.lab.fabric.nic_link("gpu-01:eth0").reverse), 100,
                                "black_hole")
