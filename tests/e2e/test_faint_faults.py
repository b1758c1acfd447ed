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
        self.diagnose(Fault(0.1), within_s=90)


class LargePacketsOnly(FaintFault):
    def test_is_named(self) -> None:
        self.diagnose(Fault(5, larger_than=2000), within_s=60)


class SomeSourcePortsOnly(FaintFault):
    def test_is_named(self) -> None:
        self.diagnose(Fault(ports_percent=25), within_s=120)
