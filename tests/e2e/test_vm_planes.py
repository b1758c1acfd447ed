"""Loop probes over the kernel's own SRv6 forwarding."""

import json
import time

from fabriclab import Fault, Spec
from fabriclab.lab import Json

from .metrics import by_label
from .openapi import OPERATIONS, Reply, problems_of
from .scenario import VM_DETECTION_S, Scenario


class Planes(Scenario):
    def test_the_denylist_gains_and_loses_a_lossy_cable_and_a_spine_that_does_not_forward(self):
        self.start_lab(Spec.for_vm(srv6=True, rails=2, cables=1))
        self.assertEqual([it["state"] for it in self.lab.query("planes")["planes"]],
                         ["healthy", "healthy"])
        self.assertEqual(self.denied_paths(), [])

        cable, = self.lab.fabric.between("leaf-0", "spine-1")
        self.note(f"{cable} starts losing 20%, and spine-2 stops forwarding")
        since = time.monotonic()
        self.lab.faults.inject(str(cable), Fault(20))
        self.set_forwarding("spine-2", False)
        self.expect("both are denied",
                    lambda: self.entries() == {cable.cable_name: "lossy", "spine-2": "dead"},
                    VM_DETECTION_S, since)
        self.assertEqual(self.denied_paths(), [(0, "spine-1"), (1, "spine-2")])
        incidents = self.expect("each has an incident",
                                lambda: len(found := self.incidents()) > 1 and found, 30)
        self.assertCountEqual(
            [(it["suspects"][0]["name"], it["severity"]) for it in incidents],
            [(cable.cable_name, "info"), ("spine-2", "ticket")])
        self.check_what_is_told()

        self.note("the spine forwards again")
        self.set_forwarding("spine-2", True)
        self.assertIn("spine-2", self.entries())
        self.expect("it alone is cleared", lambda: list(self.entries()) == [cable.cable_name], 90)
        self.assertEqual(self.denied_paths(), [(0, "spine-1")])
        self.lab.faults.heal()
        self.expect("the healed cable is cleared", lambda: not self.entries(), 90)
        self.expect("no incident is open", lambda: not self.incidents("open"), 30)
        self.assertEqual(len(self.incidents()), 2)

    def set_forwarding(self, switch, on):
        self.lab.sandbox.sysctl(switch, {"net.ipv6.conf.all.forwarding": str(int(on))})

    def get(self, target) -> Json:
        return json.loads(self.lab.daemons.get("analyzer", target)[1])

    def entries(self):
        return {it["name"]: it["cause"] for it in self.get("/v1/denylist")["entries"]}

    def denied_paths(self):
        paths = self.lab.query("denylist", "gpu-01", "gpu-04")["paths"]
        self.assertEqual(len(paths), 4)
        return [(it["plane"], it["spine"]) for it in paths if it["state"] != "good"]

    def check_what_is_told(self):
        self.assertRegex(self.lab.cli("planes").stdout,
                         r"0 +degraded +75% +4 good +3 good, 1 denied +leaf-0, with 50%")
        self.assertRegex(self.lab.cli("denylist").stdout, r"1 +spine-2 +dead")
        scrape = self.lab.daemons.get("analyzer", "/metrics")[1]
        self.assertEqual(by_label(scrape, "fabricscope_plane_capacity_ratio", "plane"),
                         {"0": 0.75, "1": 0.5})
        replies = [Reply(it, *self.lab.daemons.get("analyzer", target))
                   for it in OPERATIONS if it.path in ("/v1/planes", "/v1/denylist")
                   for target in it.examples({})]
        self.assertEqual({it.status for it in replies}, {200})
        self.assertEqual(problems_of(replies), [])
