"""Hash polarization on the kernel's own ECMP, with no load."""

import time

from fabriclab import Spec

from .scenario import Scenario

NAMED_WITHIN_S = 180
FIRST_POD = ["leaf-0", "leaf-1", "spine-0", "spine-1"]


class SharedSeed(Scenario):
    def test_only_its_pod_is_named_until_the_seeds_change(self) -> None:
        self.start_lab(Spec(tiers=3, snmp=False), daemons=False)
        self.lab.network.set_hash_seed(FIRST_POD, 7)
        since = time.monotonic()
        self.lab.daemons.start_all()

        incident = self.expect_incident("hash_polarization", "leaf-0", NAMED_WITHIN_S, since)
        self.assertCountEqual([(it["type"], it["name"]) for it in incident["suspects"]],
                              [("switch", name) for name in FIRST_POD])
        evidence = {it["type"]: it["text"] for it in incident["evidence"]}
        self.assertRegex(evidence["unused_links"], r"spine-0:swp50->core-1:")
        self.assertIn("50%", evidence["capacity"])

        self.lab.network.set_hash_seed(FIRST_POD, None)
        self.note("each switch has its own seed")
        self.expect_resolution(incident)
