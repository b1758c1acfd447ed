"""An operator asks about some hosts now, and later about the past."""

from datetime import datetime, timezone

from fabriclab import Fault, Spec
from fabriclab.lab import Json

from .scenario import Scenario


class CheckThenReplay(Scenario):
    def test_a_check_finds_a_lossy_link_and_a_replay_finds_it_again(self) -> None:
        self.start_lab(Spec())
        healthy = self.lab.query("check", "gpu-[01-02],gpu-04", "--seconds", "3")
        self.note(healthy["summary"])
        self.assertEqual((healthy["verdict"], healthy["hosts"], healthy["probes_lost"]),
                         ("no_fault_found", ["gpu-01", "gpu-02", "gpu-04"], 0), healthy)
        self.assertTrue(0 < healthy["faintest_loss_median"] <= healthy["faintest_loss"] < 1)
        unknown = self.lab.cli("check", "gpu-01", "gpu-77")
        self.assertEqual(unknown.code, 2)
        self.assertIn("gpu-77", unknown.stderr)

        before = datetime.now(timezone.utc).isoformat()
        link = str(self.lab.fabric.nic_link("gpu-02:eth1"))
        self.lab.faults.inject(link, Fault(5))
        checked = self.lab.cli("check", "gpu-01", "gpu-02", "--seconds", "3")
        self.note(checked.stdout.partition("\n")[0])
        self.assertEqual(checked.code, 0, checked.stderr)
        (live,) = self.lab.incidents()
        self.assertEqual(live["suspects"][0]["name"], link)
        for part in ("Fault found", "Faintest loss", live["id"]):
            self.assertIn(part, checked.stdout)

        replayed = self._replay("--from", "10m")
        self.note(replayed["summary"])
        self.assertEqual([(it["id"], it["opened_at"], it["suspects"][0]["name"])
                          for it in replayed["incidents"]], [(live["id"], live["opened_at"], link)])
        self.assertIn("only part", replayed["summary"])
        self.assertEqual(self._replay("--from", "10m", "--to", before)["verdict"], "no_fault_found")
        self.assertEqual(self._replay("--from", "2h", "--to", "1h")["verdict"], "no_evidence")

    def _replay(self, *period: str) -> Json:
        return self.lab.query("replay", "--collector", self.lab.daemons.address("collector"),
                              *period)
