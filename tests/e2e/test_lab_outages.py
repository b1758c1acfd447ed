"""The monitoring itself fails, and nothing is lost or accused for it."""

import time
from datetime import datetime, timezone

from fabriclab import Fault, Spec

from .scenario import REPORTED_S, Scenario


def moment(text):
    return datetime.fromisoformat(text.replace("Z", "+00:00")).timestamp()


def headlines(incidents):
    return [(it["kind"], it["state"], it["suspects"][0]["name"]) for it in incidents]


class CollectorDead(Scenario):
    def test_a_fault_that_comes_and_goes_meanwhile_is_diagnosed_afterwards(self) -> None:
        self.start_lab(Spec())
        daemons = self.lab.daemons
        link = str(self.lab.fabric.between("leaf-1", "spine-1")[0])
        daemons.kill("collector")
        self.note(f"the collector is killed, and {link} loses 10% for 20 s")
        time.sleep(3)
        began = time.time()
        self.lab.faults.inject(link, Fault(10))
        time.sleep(20)
        self.lab.faults.heal()
        ended = time.time()
        time.sleep(10)
        self.note("an agent and the analyzer are killed, and start again")
        for name in ("gpu-02", "analyzer"):
            daemons.kill(name)
            daemons.start(name)
        time.sleep(35)
        self.assertEqual(self.lab.query("status")["verdict"], "unknown")
        returned = time.time()
        daemons.start("collector")

        self.expect("status says that some of the past is not yet diagnosed", lambda: any(
            "not yet diagnosed" in it for it in self.lab.query("status")["warnings"]), 60)
        (found,) = self.expect("the fault is found", lambda: self.incidents("resolved"), 120)
        self.assertEqual(headlines([found]), [("packet_loss", "resolved", link)], self._state())
        self.assertTrue(found["in_hindsight"])
        errors = moment(found["opened_at"]) - began, moment(found["last_seen_at"]) - ended
        self.note("its beginning and end are off by {:.1f} s and {:.1f} s".format(*errors))
        self.assertLess(max(map(abs, errors)), 6)
        self.assertGreater(moment(found["detected_at"]), returned)
        self.hold(REPORTED_S, found)

        start, end = (datetime.fromtimestamp(it, timezone.utc).isoformat() for it in (began, ended))
        replayed = self.lab.query("replay", "--collector", daemons.address("collector"),
                                  "--from", start, "--to", end)
        self.assertEqual(headlines(replayed["incidents"]), [("packet_loss", "open", link)])
        self.assertNotIn("only part", replayed["summary"])


class CollectorCutOff(Scenario):
    def test_nobody_is_accused_and_a_cable_that_was_out_meanwhile_is_found(self) -> None:
        self.start_lab(Spec())
        cable = self.lab.fabric.nic_link("gpu-02:eth1").cable_name
        self.note("the management network drops everything")
        self._nft("table inet cut { chain in { type filter hook input priority 0; "
                  'iifname != "lo" drop; }; }')
        began = time.time()
        self.lab.network.set_cable_up(cable, False)
        time.sleep(20)
        self.lab.network.set_cable_up(cable, True)
        self.hold(40)
        status = self.lab.query("status")
        self.assertEqual(status["verdict"], "unknown")
        self.assertIn("fallen silent together", " ".join(status["warnings"]))
        self._nft("delete table inet cut")

        (found,) = self.expect("the fault is found", lambda: self.incidents("resolved"), 180)
        self.assertEqual(headlines([found]), [("link_down", "resolved", cable)], self._state())
        self.assertLess(abs(moment(found["opened_at"]) - began), 12)
        self.hold(REPORTED_S, found)

    def _nft(self, rules):
        self.lab.sandbox.check(None, ["nft", "-f", "-"], rules + "\n")
