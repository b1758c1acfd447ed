"""The whole loop with the default guards and times, and maintenance that troubles nobody."""

import time

from fabriclab import Fault, Spec
from fabriclab.lab import Json

from .scenario import Scenario

LINK = "leaf-0:swp52->spine-1:swp2"
CABLE = "leaf-0:swp52<->spine-1:swp2"


class RecoveryScenario(Scenario):
    def actions(self) -> list[Json]:
        return list(self.lab.query("actions")["actions"])

    def expect_state(self, state: str, within_s: float, since: float | None = None) -> Json:
        return self.expect(f"the action is {state}", lambda: next(
            (it for it in self.actions() if it["state"] == state), None), within_s, since)

    def drained(self) -> list[str]:
        return [cable.cable_name for cable in self.lab.network.drained()]


class LossyLink(RecoveryScenario):
    def test_it_is_taken_out_of_routing_and_returns_after_its_repair(self) -> None:
        self.start_lab(Spec(recovery="live"))
        broken = time.monotonic()
        incident = self.break_and_diagnose(LINK, 5, "packet_loss")
        self.expect_state("verifying", 120, broken)
        self.assertEqual(self.drained(), [CABLE])
        link, = self.lab.fabric.select(LINK)
        dropped = self.lab.faults.dropped(link)

        action = self.expect_state("applied", 90)
        self.assertEqual(action["incident"]["id"], incident["id"])
        self.assertIn("The symptom has ended", action["timeline"][-1]["text"])
        # Neighbour discovery still crosses it.
        self.assertLessEqual(self.lab.faults.dropped(link), dropped + 2)

        repaired = time.monotonic()
        self.lab.faults.heal()
        self.lab.daemons.kill("analyzer")
        self.lab.daemons.start("analyzer")
        self.note("the link is repaired, and the analyzer killed")
        self.expect_state("on_trial", 360, repaired)
        self.assertEqual(self.drained(), [])
        action = self.expect_state("undone", 360, repaired)
        self.assertEqual([it["idempotency_key"] for it in self.actions()], [action["id"] + "-2"])
        self.assertEqual(self.incidents("open"), [])
        self.warm_up()

        report = self.lab.query("report")
        self.assertEqual([(it["type"], it["cause"], it["failures"], it["unrepaired"])
                          for it in report["by_cause"]], [("link", "packet_loss", 1, 0)])
        self.assertAlmostEqual(report["total"]["mean_repair_seconds"], time.monotonic() - broken,
                               delta=60)
        self.assertAlmostEqual(report["checkpoint"]["host_hours"], 4 * report["watched_hours"])
        self.assertGreater(report["watched_hours"] * 3600, time.monotonic() - broken - 30)


class Maintenance(RecoveryScenario):
    def stay_quiet(self, seconds: float) -> None:
        deadline = time.monotonic() + seconds
        while time.monotonic() < deadline:
            self.assertEqual([it["summary"] for it in self.incidents() if it["severity"] != "info"],
                             [], self._state())
            self.assertEqual(self.lab.cli("status", "--check").code, 0)
            time.sleep(2)

    def reboot(self, *devices: str) -> str:
        silence = str(self.lab.query("silence", *devices, "--for", "20m")["id"])
        for on, seconds in ((False, 45), (True, 10)):
            for device in devices:
                self.lab.power(device, on)
            self.note(f"{' and '.join(devices)}: {'on' if on else 'off'}")
            self.stay_quiet(seconds)
        self.assertEqual(self.lab.query("status")["verdict"], "maintenance")
        self.lab.query("silence", "--end", silence)
        return silence

    def expect_comparison(self, silence: str) -> Json:
        def look() -> Json | None:
            self.stay_quiet(0.1)
            found = self.lab.query("silences", silence)
            return found if found["state"] == "ended" else None
        return self.expect("the silence has its comparison", look, 320)

    def test_an_announced_reboot_and_a_rolling_spine_upgrade_page_nobody(self) -> None:
        self.start_lab(Spec(recovery="live"))
        self.stay_quiet(20)
        silences = [self.reboot("gpu-02", "spine-0")]
        compared = [self.expect_comparison(silences[0])]
        compared.append(self.expect_comparison(self.reboot("spine-1")))
        for silence in compared:
            self.assertEqual((silence["verdict"], silence["changes"]), ("as_before", []))
            self.assertNotEqual(silence["held_back"], [])
        self.assertIn("It is as it was before.", self.lab.cli("silences", silences[0]).stdout)
        self.assertEqual(self.actions(), [])
        self.assertEqual(self.lab.query("report")["total"]["failures"], 0)

        self.lab.faults.inject(LINK, Fault(5))
        self.expect("a fault on the same spine pages", lambda: [
            it for it in self.incidents("open") if it["severity"] == "page"], 60)
