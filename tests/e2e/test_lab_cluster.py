"""A fault is named while one of two collectors is dead."""

import time

from fabriclab import Fault, Spec, Unavailable, clickhouse

from .poller import lacking
from .scenario import DETECTION_S, Scenario
from .secured import value_of

# The takeover, and the wait of an analyzer and of agents that have lost their collector.
TAKEOVER_S = 20


class OwnerDead(Scenario):
    def test_a_fault_that_begins_as_it_dies_is_the_only_incident(self) -> None:
        try:
            clickhouse.command("")
        except Unavailable as error:
            lacking(str(error))
        self.start_lab(Spec(collectors=2, snmp=False))
        daemons = self.lab.daemons
        [owner] = [it for it in daemons.collectors
                   if value_of(daemons.get(it, "/metrics")[1], "collector_owner")]
        link = str(self.lab.fabric.between("leaf-0", "spine-1")[1])
        daemons.kill(owner)
        since = time.monotonic()
        self.lab.faults.inject(link, Fault(5))
        self.note(f"{owner}, the owner, is killed, and {link} starts losing 5%")
        incident = self.expect_incident("packet_loss", link, DETECTION_S + TAKEOVER_S, since)
        self.hold(45, incident)
        self.assertEqual(self.lab.query("status")["hosts_reporting"], 4)
