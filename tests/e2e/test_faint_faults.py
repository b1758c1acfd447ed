"""Loss that routine probes alone would miss, or misread."""

import time

from fabriclab import Fault, Spec

from .scenario import Scenario


class FaintFault(Scenario):
    def diagnose(self, fault: Fault, within_s: float) -> None:
        self.start_lab(Spec())
        _, link = self.lab.fabric.between("leaf-2", "spine-0")
        self.note(f"{link} now {fault}")
        since = time.monotonic()
        self.lab.faults.inject(str(link), fault)
        self.expect_incident("packet_loss", str(link), within_s, since)


class OneInAThousand(FaintFault):
    def test_is_named_on_a_parallel_cable(self) -> None:
        # The first loss is a matter of chance, and takes 20 s on average.
        self.diagnose(Fault(0.1), within_s=240)


class LargePacketsOnly(FaintFault):
    def test_is_named(self) -> None:
        self.diagnose(Fault(5, larger_than=2000), within_s=60)


class SomeSourcePortsOnly(Scenario):
    def test_is_named_once_a_probe_has_such_a_port(self) -> None:
        self.start_lab(Spec())
        fault = Fault(ports_percent=25)
        # A link has only a few flows, and by chance all may have other ports.
        uplinks = [it for it in self.lab.fabric.links if it.target.device == "spine-0"]
        for link in uplinks:
            since = time.monotonic()
            self.lab.faults.inject(str(link), fault)
            time.sleep(3)
            if self.lab.faults.dropped(link) > 0:
                self.note(f"{link} now {fault}")
                self.expect_incident("packet_loss", str(link), 120, since)
                return
            self.lab.faults.heal(str(link))
        self.fail("no probe was dropped on any uplink")
