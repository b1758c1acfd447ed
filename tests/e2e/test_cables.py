"""A cable loses its carrier, and exactly one incident names it."""

import time

from fabriclab import Spec

from .scenario import DETECTION_S, REPORTED_S, Scenario


class HostCableDown(Scenario):
    def test_is_one_link_down(self) -> None:
        self.start_lab(Spec())
        cable = self.lab.fabric.nic_link("gpu-02:eth1").cable_name
        self.note(f"{cable} goes down")
        since = time.monotonic()
        self.lab.network.set_cable_up(cable, False)
        self.hold(REPORTED_S, self.expect_incident("link_down", cable, DETECTION_S, since))


class FabricCableDown(Scenario):
    def test_is_one_link_down_though_routing_hides_it(self) -> None:
        self.start_lab(Spec())
        cable = self.lab.fabric.between("leaf-1", "spine-1")[0].cable_name
        self.note(f"{cable} goes down, and routing goes round it")
        since = time.monotonic()
        self.lab.network.set_cable_up(cable, False)
        self.hold(REPORTED_S, self.expect_incident("link_down", cable, 90, since))


class FlappingHostCable(Scenario):
    def test_is_one_link_flap(self) -> None:
        self.start_lab(Spec())
        cable = self.lab.fabric.nic_link("gpu-03:eth0").cable_name
        self.note(f"{cable} goes down for 2 s in every 6")
        since = time.monotonic()
        for _ in range(4):
            self.lab.network.set_cable_up(cable, False)
            time.sleep(2)
            self.lab.network.set_cable_up(cable, True)
            time.sleep(4)
        self.hold(REPORTED_S, self.expect_incident("link_flap", cable, 24 + DETECTION_S, since))
