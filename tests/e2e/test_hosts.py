"""A host's trouble is not blamed on the network."""

import time
from concurrent.futures import ThreadPoolExecutor

from fabriclab import Spec
from fabriclab.daemons import PROBE_PORT

from .churn import disturb_agents
from .scenario import REPORTED_S, Scenario


class DeadAgent(Scenario):
    def test_is_reported_as_silent_until_it_is_back(self) -> None:
        self.start_lab(Spec())
        self.note("the agent of gpu-03 gets SIGKILL")
        since = time.monotonic()
        self.lab.daemons.kill("gpu-03")
        incident = self.expect_incident("agent_silent", "gpu-03", 60, since)
        self.assertEqual(self.agents()["gpu-03"]["state"], "silent")
        self.hold(REPORTED_S, incident)

        self.note("it starts again")
        self.lab.daemons.start("gpu-03")
        self.expect_resolution(incident)
        self.warm_up()


class AgentChurn(Scenario):
    def test_raises_nothing(self) -> None:
        self.start_lab(Spec())
        disturb_agents(self, turn=0)
        # Long enough for a wrongly silent agent to be reported.
        self.hold(40)
        self.expect_no_fault()


class FrozenAgent(Scenario):
    def test_never_gets_the_network_blamed_even_under_a_burst(self) -> None:
        self.start_lab(Spec())
        burst = self.burst("gpu-01", "gpu-04", 5000)
        self.assertLess(burst["started_s"], 0.5)
        # A busy machine makes the agent skip some.
        self.assertIn(burst["sent"], range(600, 1001))

        self.note("the agent of gpu-04 freezes again and again during bursts")
        with ThreadPoolExecutor(1) as pool:
            for frozen_s in (0.05, 0.2, 0.45, 0.8, 1.5):
                bursting = pool.submit(self.burst, "gpu-01", "gpu-04", 1000)
                while not bursting.done():
                    self.freeze("gpu-04")
                    time.sleep(frozen_s)
                    self.lab.daemons.thaw("gpu-04")
                    time.sleep(0.2)
                self.assertGreater(bursting.result()["sent"], 0)
        self.hold(5)

        self.note("it freezes for 40 s")
        self.freeze("gpu-04")
        self.assertLess(self.burst("gpu-02", "gpu-04", 1000)["sent"], 1000)
        self.hold(38)
        self.lab.daemons.thaw("gpu-04")
        self.hold(REPORTED_S)
        self.expect_no_fault()


class NicDownAndUp(Scenario):
    def test_is_followed_without_a_restart_and_raises_nothing(self) -> None:
        nic = "gpu-02:eth0"
        self.start_lab(Spec())
        self.note(f"{nic} goes down")
        self.lab.network.set_nic_up(nic, False)
        self.expect_nic(nic, up=False)
        self.assertTrue(self.nics()[nic]["problem"])
        self.assertTrue(self.nics()["gpu-02:eth1"]["up"])
        self.hold(10)

        self.note(f"{nic} comes up")
        self.lab.network.set_nic_up(nic, True)
        self.expect_nic(nic, up=True)
        self.expect_traffic_from(nic, PROBE_PORT)
        self.warm_up()
        self.hold(REPORTED_S)
