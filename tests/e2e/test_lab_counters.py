"""Two faults that look alike to probes, told apart by the switches' counters."""

import os
import time

from fabriclab import Load, Spec
from fabriclab.daemons import POLLERS
from fabriclab.fabric import Link
from fabriclab.lab import Json

from .scenario import REPORTED_S, Scenario

_LEAVE_IT = "Leave the cable alone"
# Counters must stay clean for 65 s, and a quiet port reports once a minute.
_EXPLAINED_S = 150


class CountedScenario(Scenario):
    def start_counted_lab(self) -> Link:
        """Returns a link between two switches."""
        self.start_lab(Spec())
        if not self.lab.spec.snmp and os.environ.get("CI") != "true":
            self.skipTest("the lab has no snmpd")

        def all_counted() -> bool:
            status = self.lab.query("status")
            return bool(status["ports_counted"] == status["links"])
        self.expect("every port has counters", all_counted, 45)
        self.assertEqual(self.incidents(), [])
        return self.lab.fabric.between("leaf-0", "spine-1")[1]

    def only_incident(self, link: Link) -> Json:
        incident, = self.incidents()
        self.assertEqual((incident["state"], incident["suspects"][0]["name"]), ("open", str(link)))
        return incident

    def counts(self, link: Link) -> tuple[dict[str, float], dict[str, float]]:
        """At the sender and at the receiver."""
        view = self.lab.query("port", str(link.source))
        self.assertEqual([(view[end]["name"], view[end]["state"]) for end in ("near", "far")],
                         [(str(link.source), "current"), (str(link.target), "current")])
        near, far = ({it["name"]: it["value"] for it in view[end]["counts"]}
                     for end in ("near", "far"))
        return near, far

    def discarding(self) -> list[str]:
        return [it["name"] for it in self.lab.query("top", "--by", "discards")["ranking"]
                if it["value"] > 0]


class SilentLoss(CountedScenario):
    def test_is_packet_loss_and_the_cable_is_to_be_left_alone(self) -> None:
        link = self.start_counted_lab()
        first = self.break_and_diagnose(str(link), 10, "packet_loss")
        self.expect("the advice is to leave the cable alone", lambda: str(
            self.only_incident(link)["advice"]).startswith(_LEAVE_IT), _EXPLAINED_S)
        incident = self.only_incident(link)
        self.assertEqual((incident["id"], incident["kind"]), (first["id"], "packet_loss"))

        sender, receiver = self.counts(link)
        self.assertEqual((sender["tx_discards"], receiver["rx_discards"], receiver["rx_errors"]),
                         (0, 0, 0))
        self.assertGreater(receiver["rx_packets"], 0)
        self.assertEqual(self.discarding(), [])


class CongestedQueue(CountedScenario):
    def test_is_congestion_and_shows_at_its_port_whichever_poller_reads_it(self) -> None:
        link = self.start_counted_lab()
        self.note(f"{link} is offered more than it can carry")
        since = time.monotonic()
        self.lab.congestion.start(str(link), Load(seconds=240))
        self.expect("an incident is congestion", lambda: any(
            it["kind"] == "congestion" for it in self.incidents()), 60, since)
        self.hold(REPORTED_S, self.only_incident(link))
        incident = self.only_incident(link)
        self.note(f"its advice is: {incident['advice']}")
        self.assertIn(f"more is sent to {link.source} than it can carry", incident["advice"])
        self.assertNotIn(_LEAVE_IT, incident["advice"])

        sender, receiver = self.counts(link)
        self.assertGreater(sender["tx_discards"], 100)
        self.assertEqual((receiver["rx_discards"], receiver["rx_errors"]), (0, 0))
        self.assertEqual(self.discarding(), [str(link.source)])
        self.assertIn(str(link.source), self.lab.cli("top", "--by", "discards").stdout)
        self.assertIn(str(link.target), self.lab.cli("port", str(link.source)).stdout)

        uplinks, = self.lab.query("balance", link.source.device)["groups"]
        busiest = max(uplinks["links"], key=lambda it: float(it["gbps"]))
        self.assertEqual(busiest["port"], str(link.source))
        self.assertNotEqual(uplinks["flow_verdict"], "uneven")
        self.assertIn(link.source.device, self.lab.cli("balance").stdout)

        def readers() -> dict[str, str]:
            return {it["name"]: it["reader"] for it in self.lab.query("status")["counter_sources"]
                    if it["state"] == "ok"}
        leaving = readers()[link.source.device]
        staying, = set(POLLERS) - {leaving}
        self.note(f"{leaving} stops")
        self.lab.daemons.stop(leaving)
        self.expect(f"{staying} reads every switch",
                    lambda: readers() == dict.fromkeys(self.lab.fabric.switch_tiers, staying), 45)
        self.hold(0, incident)
