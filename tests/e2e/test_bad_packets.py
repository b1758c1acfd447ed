"""Packets at an agent's probe port that are no fresh probes."""

from collections import Counter

from fabriclab import Spec
from fabriclab.daemons import PROBE_PORT

from .metrics import by_label
from .scenario import REPORTED_S, Scenario, tool


class BadPackets(Scenario):
    def test_are_counted_by_reason_and_raise_nothing(self) -> None:
        self.start_lab(Spec())
        for reason in ("short", "stray", "replayed"):
            sent, dropped = self._send(reason)
            self.assertGreaterEqual(dropped[reason], sent, dropped)

        # One byte changes in each, be it of the magic number, the version or a protected field.
        sent, dropped = self._send("altered")
        self.assertGreater(dropped["version"], 0, dropped)
        self.assertGreater(dropped["forged"], sent / 2, dropped)
        self.assertEqual(dropped["replayed"], 0, "an altered packet passed the keyed check")

        self.hold(REPORTED_S)
        self.assertEqual(self.warm_up()["probes_lost"], 0)

    def _send(self, how: str) -> tuple[int, Counter[str]]:
        """How many packets were sent, and by how much each counter rose."""
        leaf = self.lab.fabric.nic_link("gpu-01:eth0").target
        before = self._dropped()
        sent = int(self.lab.sandbox.check(leaf.device,
                                          tool("spoil", leaf.interface, PROBE_PORT, how)))
        self.assertGreater(sent, 0)

        def look() -> Counter[str] | None:
            rise = self._dropped() - before
            return rise if rise.total() >= sent else None
        return sent, self.expect(f"all {sent} {how} packets are counted", look, 10)

    def _dropped(self) -> Counter[str]:
        _, scrape = self.lab.daemons.get("gpu-01", "/metrics")
        totals = by_label(scrape, "fabricscope_agent_packets_dropped_total", "reason")
        return Counter({reason: int(total) for reason, total in totals.items()})
