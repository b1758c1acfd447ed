"""A link fails silently, and exactly one incident names it."""

from fabriclab import Spec

from .scenario import REPORTED_S, Scenario


class BlackHoleFromHost(Scenario):
    def test_is_one_incident_until_healed(self) -> None:
        self.start_lab(Spec())
        link = self.lab.fabric.nic_link("gpu-02:eth1")
        incident = self.break_and_diagnose(str(link), 100, "black_hole")
        # Within this minute the neighbour entries expire, which kills the other direction too.
        self.hold(60, incident)
        self.heal_and_resolve(incident)


class BlackHoleToHost(Scenario):
    def test_is_one_incident_until_healed(self) -> None:
        self.start_lab(Spec())
        link = self.lab.fabric.nic_link("gpu-03:eth0").reverse
        incident = self.break_and_diagnose(str(link), 100, "black_hole")
        self.hold(60, incident)
        self.heal_and_resolve(incident)


class LossOnParallelCable(Scenario):
    def test_is_one_incident_across_restarts_until_healed(self) -> None:
        self.start_lab(Spec())
        self.assertEqual(self.lab.cli("status", "--check").code, 0)
        twin, link = self.lab.fabric.between("leaf-0", "spine-1")
        incident = self.break_and_diagnose(str(link), 5, "packet_loss")

        self.assertEqual(self.lab.cli("status", "--check").code, 3)
        self.assertEqual(self.lab.cli("status").code, 0)
        explained = self.lab.query("explain", incident["id"])
        self.assertTrue(explained["advice"])
        self.assertTrue(any(evidence.get("lost") for evidence in explained["evidence"]))
        self.assertIn(str(twin), [other["name"] for other in explained["ruled_out"]])

        for server in ("analyzer", "collector"):
            self.note(f"the {server} restarts")
            self.assertEqual(self.lab.daemons.stop(server), 0)
            self.lab.daemons.start(server)
            self.expect_ready(server)
            self.hold(REPORTED_S, incident)

        self.heal_and_resolve(incident)
        self.assertEqual(self.lab.cli("status", "--check").code, 0)


class LossInTheCore(Scenario):
    def test_is_named_in_three_tiers_on_ipv6(self) -> None:
        # With two pods, what enters a core by one link leaves by one other, and the two are alike.
        self.start_lab(Spec(tiers=3, hosts=6, ipv6=True))
        covered = [link["name"] for link in self.lab.query("coverage")["details"]
                   if link["state"] == "covered"]
        self.assertCountEqual(covered, map(str, self.lab.fabric.links))

        (link,) = self.lab.fabric.between("core-1", "spine-2")
        incident = self.break_and_diagnose(str(link), 5, "packet_loss")
        self.hold(REPORTED_S, incident)
