"""What an operator does to a healthy installation, with TLS on."""

from fabriclab import Spec
from fabriclab.daemons import PROBE_PORT

from .metrics import by_label
from .scenario import REPORTED_S, Scenario


class Upkeep(Scenario):
    def test_a_rolling_restart_a_new_key_and_a_pause_raise_nothing(self) -> None:
        self.start_lab(Spec(tls=True))
        lab = self.lab
        for name in lab.daemons.names:
            lab.daemons.restart(name)
            self.expect_ready(name)
        self.note("every daemon has restarted")
        self.warm_up()

        before = lab.query("probes", "rotate-key")
        self.assertEqual(lab.cli("ca", "renew", lab.daemons.CREDENTIALS).code, 0)
        self.expect("the old probe key is gone",
                    lambda: lab.query("probes")["key_state"] == "steady", 75)
        self.assertGreater(lab.query("probes")["key_since"], before["key_since"])
        for host in lab.fabric.hosts:
            dropped = by_label(lab.sandbox.get(lab.daemons.address(host), "/metrics")[1],
                               "fabricscope_agent_packets_dropped_total", "reason")
            self.assertEqual(dropped["forged"], 0, host)
        self.hold(0)

        self.assertEqual(lab.query("probes", "pause", "gpu-02")["agents_paused"], 1)
        self.note("gpu-02 is paused")
        self.assertEqual(lab.sandbox.check(lab.namespace("gpu-02"), ["ss", "-Huan"]), "")
        switch = lab.fabric.nic_link("gpu-02:eth0").target
        self.assertEqual(self.capture(switch.device, switch.interface, 3), [])
        self.hold(45)
        self.assertEqual(self.agents()["gpu-02"]["state"], "paused")

        lab.query("probes", "pause")
        self.note("all are paused")
        self.hold(2 * REPORTED_S)
        self.assertEqual(lab.query("status")["verdict"], "unknown")
        lab.query("probes", "resume")
        self.expect_traffic_from("gpu-02:eth0", PROBE_PORT)
        self.hold(REPORTED_S)
        self.expect_no_fault()
        link, _ = lab.fabric.between("leaf-1", "spine-0")
        self.break_and_diagnose(str(link), 10, "packet_loss")
