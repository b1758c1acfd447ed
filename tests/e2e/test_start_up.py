"""How the programs find each other, and which NICs the agents use."""

from concurrent.futures import ThreadPoolExecutor

from fabriclab import Spec
from fabriclab.daemons import PROBE_PORT, TRAFFIC_CLASS
from fabriclab.network import MANAGEMENT_INTERFACE

from .scenario import REPORTED_S, Scenario


class ReverseOrder(Scenario):
    def test_agents_and_analyzer_wait_for_the_collector(self) -> None:
        self.start_lab(Spec(), daemons=False)
        daemons = self.lab.daemons
        early = [*self.lab.fabric.hosts, *daemons.pollers, "analyzer"]
        for name in early:
            daemons.start(name)
        self.expect("the agents and the analyzer are alive",
                    lambda: all(daemons.get(name, "/healthz")[0] == 200 for name in early), 15)
        self.hold(5)
        for name in early:
            self.assertEqual(daemons.get(name, "/readyz")[0], 503, name)
        self.assertEqual(self.lab.query("status")["verdict"], "unknown")

        self.note("the collector starts")
        daemons.start("collector")
        self.warm_up()
        for name in daemons.names:
            self.expect_ready(name)
        self.hold(REPORTED_S)


class Membership(Scenario):
    def test_only_what_the_topology_names_takes_part(self) -> None:
        self.start_lab(Spec())
        nics = self.nics()
        self.assertCountEqual(nics, [str(link.source) for link in self.lab.fabric.nic_links()])
        for name, nic in nics.items():
            self.assertEqual((nic["up"], nic["transport"], nic["traffic_class"]),
                             (True, "udp", TRAFFIC_CLASS), name)

        self.note("watching a host's fabric cable and both ends of its management cable")
        with ThreadPoolExecutor() as pool:
            outgoing = pool.submit(self.capture, "mgmt", "gpu-01", 4)
            incoming = pool.submit(self.capture, "gpu-01", MANAGEMENT_INTERFACE, 4)
            probes = self.expect_traffic_from("gpu-01:eth0", PROBE_PORT)
        self.assertEqual(outgoing.result() + incoming.result(), [])
        self.assertEqual({probe["source"] for probe in probes}, {nics["gpu-01:eth0"]["address"]})
        self.assertEqual({probe["traffic_class"] for probe in probes}, {TRAFFIC_CLASS})

        self.note("an agent starts on gpu-99, which the topology lacks")
        self.lab.daemons.start_stranger("gpu-99")
        self.expect("status warns of gpu-99", lambda: any(
            "gpu-99" in warning for warning in self.lab.query("status")["warnings"]), 30)
        self.assertEqual(self.agents()["gpu-99"]["state"], "not_in_topology")
        self.assertEqual(self.lab.query("status")["hosts"], len(self.lab.fabric.hosts))
        self.assertEqual(self.lab.incidents(), [])
