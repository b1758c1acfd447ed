"""The everyday troubles of agents, none of which is the network's."""

from .scenario import Scenario


def disturb_agents(scenario: Scenario, turn: int) -> None:
    """Takes 50 s, in which only the freeze may be raised. Each turn picks other hosts."""
    daemons, hosts = scenario.lab.daemons, scenario.lab.fabric.hosts
    stopped, killed, frozen = (hosts[(turn + offset) % len(hosts)] for offset in range(3))

    scenario.note(f"the agent of {stopped} gets SIGTERM, and is back in 3 s")
    scenario.assertEqual(daemons.stop(stopped), 0)
    scenario.hold(3)
    daemons.start(stopped)
    scenario.hold(12)

    scenario.note(f"the agent of {killed} gets SIGKILL, and is back in 3 s")
    daemons.kill(killed)
    scenario.hold(3)
    daemons.start(killed)
    scenario.hold(12)

    scenario.note(f"the agent of {frozen} freezes for 5 s")
    scenario.freeze(frozen)
    scenario.hold(5)
    daemons.thaw(frozen)
    scenario.hold(15)
