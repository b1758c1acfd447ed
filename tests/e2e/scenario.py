"""The steps that lab and VM scenarios are written in."""

import json
import sys
import time
import unittest
from collections.abc import Callable
from pathlib import Path
from typing import TypeVar

from fabriclab import Fault, Lab, LabError, Spec
from fabriclab.lab import Json

T = TypeVar("T")

# What the README promises.
DETECTION_S = 30
RESOLUTION_S = 180
# The VM probes at a third of the rate, and its emulated hosts stall.
VM_DETECTION_S = 90
# Routine reports go every 10 s, so by then the analyzer has heard of any moment.
REPORTED_S = 15


def tool(name: str, *arguments: object) -> list[str]:
    """The command for a script in tools/."""
    script = Path(__file__).resolve().with_name("tools") / f"{name}.py"
    return [sys.executable, "-S", "-B", str(script), *map(str, arguments)]


class Scenario(unittest.TestCase):
    """Each step prints a line of the timeline. A failure prints what the product was thinking."""

    lab: Lab

    def start_lab(self, spec: Spec, daemons: bool = True) -> None:
        self._began = time.monotonic()
        self._tolerated: set[tuple[str, str]] = set()
        self.lab = self.enterContext(Lab.start(spec, daemons))
        self.note("the lab is up")
        if spec.vm:
            # An emulated CPU keeps agents waiting for seconds.
            for host in self.lab.fabric.hosts:
                self.tolerate("host_stall", host)
        if daemons:
            self.warm_up()

    def note(self, text: str) -> None:
        print(f"  {time.monotonic() - self._began:6.1f} s  {text}")

    def tolerate(self, kind: str, suspect: str) -> None:
        """From now on such an incident is true, but too brief for a scenario to insist on."""
        self._tolerated.add((kind, suspect))

    def incidents(self, state: str = "all") -> list[Json]:
        """All but the tolerated ones."""
        return [incident for incident in self.lab.incidents(state)
                if (incident["kind"], incident["suspects"][0]["name"]) not in self._tolerated]

    def freeze(self, host: str) -> None:
        """The host may then be called stalled or silent, but nothing else may be blamed."""
        for kind in ("host_stall", "agent_silent"):
            self.tolerate(kind, host)
        self.lab.daemons.freeze(host)

    def expect_no_fault(self) -> None:
        status = self.warm_up()
        self.assertEqual(self.incidents(), [])
        self.assertGreater(status["probes_sent"], 0)
        if not status["open_incidents"]:
            self.assertEqual(status["verdict"], "no_fault_found")

    def burst(self, source: str, target: str, probes: int) -> Json:
        """Asks as the analyzer would. Returns the delay as `started_s`, and the probes `sent`."""
        daemons = self.lab.daemons
        ports = [self.lab.fabric.links.index(link) for link in self.lab.fabric.links_from(target)]
        addresses = daemons.address("collector"), daemons.address(source)
        outcome = json.loads(
            self.lab.sandbox.check(None, tool("burst", *addresses, source, probes, *ports)))
        self.note(f"a burst of {probes} from {source} to {target} started after "
                  f"{outcome['started_s'] * 1000:.0f} ms, and had {outcome['sent']} probes")
        return dict(outcome)

    def warm_up(self) -> Json:
        try:
            status = self.lab.wait_until_warm()
        except LabError as error:
            self.fail(f"{error}\n{self._state()}")
        self.note(f"{status['flows']} flows cover all {status['links']} links")
        return status

    def expect(self, what: str, look: Callable[[], T | None], within_s: float,
               since: float | None = None) -> T:
        """Waits for `look` to return something true, and fails if that came too late."""
        since = time.monotonic() if since is None else since
        try:
            found = self.lab.wait_for(what, look, since + within_s - time.monotonic())
        except LabError as error:
            self.fail(f"{error}\n{self._state()}")
        elapsed_s = time.monotonic() - since
        self.note(f"{what}, after {elapsed_s:.1f} s (limit {within_s:g} s)")
        self.assertLessEqual(elapsed_s, within_s, what)
        return found

    def expect_incident(self, kind: str, suspect: str, within_s: float, since: float) -> Json:
        """The first incident ever raised must be the only one, and right from the start."""
        incidents = self.expect("an incident opens", self.incidents, within_s, since)
        self.assertEqual([_headline(incident) for incident in incidents],
                         [(kind, "open", suspect)], self._state())
        self.note(f"it is {kind} on {suspect}, "
                  f"confidence {incidents[0]['suspects'][0]['confidence']:.3f}")
        return incidents[0]

    def break_and_diagnose(self, link: str, loss_percent: float, kind: str) -> Json:
        self.assertEqual(self.incidents(), [])
        self.note(f"{link} starts losing {loss_percent:g}%")
        since = time.monotonic()
        self.lab.faults.inject(link, Fault(loss_percent))
        limit_s = VM_DETECTION_S if self.lab.fabric.spec.vm else DETECTION_S
        incident = self.expect_incident(kind, link, limit_s, since)
        self.assertEqual(incident["suspects"][0]["type"], "link")
        return incident

    def hold(self, seconds: float, *incidents: Json) -> None:
        """For that long these stay open as they are, and no other incident is raised."""
        expected = {incident["id"]: _headline(incident) for incident in incidents}
        deadline = time.monotonic() + seconds
        while True:
            found = {incident["id"]: _headline(incident) for incident in self.incidents()}
            if found != expected:
                self.fail(f"expected the incidents {expected}, found {found}\n{self._state()}")
            self.lab.require_no_crash()
            if (left := deadline - time.monotonic()) <= 0:
                break
            time.sleep(min(left, 3))
        self.note(f"{'nothing else' if incidents else 'nothing'} was raised in {seconds:g} s")

    def expect_resolution(self, incident: Json) -> None:
        self.expect("no incident is open", lambda: not self.incidents("open"), RESOLUTION_S)
        kind, _, suspect = _headline(incident)
        self.assertEqual({found["id"]: _headline(found) for found in self.incidents()},
                         {incident["id"]: (kind, "resolved", suspect)}, self._state())

    def heal_and_resolve(self, incident: Json) -> None:
        self.lab.faults.heal()
        self.note("the link is healed")
        self.expect_resolution(incident)

    def expect_ready(self, daemon: str) -> None:
        self.expect(f"{daemon} is ready",
                    lambda: self.lab.daemons.get(daemon, "/readyz")[0] == 200, 30)

    def expect_nic(self, nic: str, up: bool) -> None:
        self.expect(f"status shows {nic} {'up' if up else 'down'}",
                    lambda: self.nics()[nic]["up"] is up, 30)

    def agents(self) -> dict[str, Json]:
        return {agent["name"]: agent for agent in self.lab.query("status")["agents"]}

    def nics(self) -> dict[str, Json]:
        return {f"{name}:{nic['port']}": nic
                for name, agent in self.agents().items() for nic in agent["nics"]}

    def capture(self, node: str, interface: str, seconds: float) -> list[Json]:
        """The UDP packets that arrive at a port."""
        output = self.lab.sandbox.check(self.lab.namespace(node),
                                        tool("capture", interface, seconds))
        return [json.loads(line) for line in output.splitlines()]

    def expect_traffic_from(self, nic: str, port: int) -> list[Json]:
        """Watches the wire, since a status may still be counting older probes."""
        switch = self.lab.fabric.nic_link(nic).target

        def look() -> list[Json]:
            packets = [packet for packet in self.capture(switch.device, switch.interface, 2)
                       if packet["destination_port"] == port and not is_trace(packet)]
            return packets if len(packets) >= 10 else []
        return self.expect(f"probes leave {nic}", look, 45)

    def _state(self) -> str:
        sections = []
        for arguments in (["status"], ["incidents", "--state", "all", "--json"]):
            outcome = self.lab.cli(*arguments)
            sections.append(outcome.stdout + outcome.stderr)
        for name in self.lab.daemons.names:
            sections += [f"{name}: {line}" for line in self.lab.daemons.log(name).splitlines()[-8:]]
        return "\n".join(sections)


def is_trace(packet: Json) -> bool:
    """No path in a lab has more than five switches."""
    return bool(packet["hop_limit"] <= 8)


def _headline(incident: Json) -> tuple[str, str, str]:
    return incident["kind"], incident["state"], incident["suspects"][0]["name"]
