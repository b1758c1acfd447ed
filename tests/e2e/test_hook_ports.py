"""The hooks that disable switch ports: over gNMI, and in a fabric that ibsim simulates."""

import json
import re
import subprocess
from typing import Any

from .gnmi_switch import PASSWORD, GnmiSwitch
from .poller import PollerTest, Switch, need_tools
from .test_hook_program import Caller, Request, request
from .test_infiniband import FABRIC, LEAF, SPINE, SUBNET, SimulatedFabric, clos


def on_cables(action: str, *cables: str, action_id: str = "a1", switch: str = "") -> Request:
    """Each is such as "leaf:swp1|gpu-0:eth0"."""
    def end(text: str) -> dict[str, str]:
        device, port = text.split(":", 1)
        return {"device": device, "port": port, "role": "host" if "gpu" in device.lower()
                else "switch"}

    return request(action, action_id, target={
        "type": "switch" if switch else "link", "name": switch or "a link",
        "cables": [{"name": it, "ends": [end(text) for text in it.split("|")]} for it in cables]})


UPLINK = "leaf:swp1|spine:swp9"
SECOND = "leaf:Ethernet1/2|spine:swp10"
PORTS: dict[str, dict[str, Any]] = {"swp1": {"enabled": True, "description": 'to "spine" [9]'},
                                    "Ethernet1/2": {"enabled": True}}


class Gnmi(PollerTest):
    def setUp(self) -> None:
        super().setUp()
        self.file = self.directory / "ports.json"
        self.file.write_text(json.dumps(PORTS))
        self.switch = GnmiSwitch(self, {}, "--ports", str(self.file))
        self.configure(self.switch.entry())
        self.hook = Caller(self, "gnmi-port", "--config", str(self.directory / "poller.yaml"))

    def configure(self, *switches: Switch, **more: Any) -> None:
        self.write("poller.yaml", json.dumps({"name": "poller", "switches": switches, **more}))

    def ports(self) -> dict[str, dict[str, Any]]:
        return {name: {key: value for key, value in port.items() if key != "on_set"}
                for name, port in json.loads(self.file.read_text()).items()}

    def change(self, port: str, **values: Any) -> None:
        ports = json.loads(self.file.read_text())
        ports[port] |= values
        self.file.write_text(json.dumps(ports))

    def test_ports_are_marked_disabled_and_put_back_in_every_encoding(self) -> None:
        cables = ("unknown:1|leaf:swp1", SECOND)
        for encoding in ("json_ietf", "json", "proto"):
            self.configure(self.switch.entry(profile="own"), LEAF, profiles=[
                {"name": "own", "extends": "openconfig", "encoding": encoding}])
            self.hook.expect(on_cables("undo", *cables), 0, "Nothing to undo")
            for _ in range(2):
                self.hook.expect(on_cables("apply", *cables), 0,
                                 "Disabled leaf:swp1 and leaf:Ethernet1/2.")
                self.assertEqual(self.ports(), {
                    "swp1": {"enabled": False, "description": 'to "spine" [9] [fabricscope:a1]'},
                    "Ethernet1/2": {"enabled": False, "description": "[fabricscope:a1]"}})
            self.hook.expect(on_cables("undo", *cables), 0, "Enabled leaf:swp1 and")
            self.assertEqual(self.ports(), PORTS)

    def test_what_somebody_else_has_done_is_left_alone(self) -> None:
        self.change("Ethernet1/2", enabled=False)
        before = self.ports()
        self.hook.expect(on_cables("apply", UPLINK, SECOND), 1, "Ethernet1/2 is already disabled")
        self.hook.expect(on_cables("undo", UPLINK, SECOND), 0, "Nothing to undo")
        self.assertEqual(self.ports(), before)

        call = on_cables("apply", UPLINK)
        self.hook.expect(call, 0, "Disabled")
        self.hook.expect(on_cables("apply", UPLINK, action_id="a2"), 1, "already disabled")
        self.hook.expect(on_cables("undo", UPLINK, action_id="a2"), 0, "Nothing to undo")
        self.assertFalse(self.ports()["swp1"]["enabled"])
        self.change("swp1", enabled=True)
        self.hook.expect(call, 0, "Disabled")
        self.hook.expect(on_cables("undo", UPLINK), 0, "found leaf:swp1 already enabled")
        self.assertEqual(self.ports(), before)

        self.hook.expect(on_cables("apply", UPLINK), 0, "Disabled")
        self.change("swp1", description="RMA 7")
        self.hook.expect(on_cables("undo", UPLINK), 0, "left leaf:swp1 alone")
        self.assertEqual(self.ports()["swp1"], {"enabled": False, "description": "RMA 7"})

    def test_a_crash_after_the_effect(self) -> None:
        self.change("swp1", on_set="hang")
        for action, enabled, words in [("apply", False, "Disabled"), ("undo", True, "already")]:
            call = on_cables(action, UPLINK)
            process = self.hook.start(call)
            self.eventually("the change", lambda: self.ports()["swp1"]["enabled"] is enabled)
            self.hook.kill(process)
            self.hook.expect(call, 0, words)
        self.assertEqual(self.ports(), PORTS)

        call = on_cables("apply", UPLINK)
        self.hook.expect(call, 75, "cannot change leaf:swp1", "--timeout=2")
        self.change("swp1", on_set="")
        self.hook.expect(on_cables("undo", UPLINK), 0, "Enabled leaf:swp1")
        self.hook.expect(call, 1, "overtaken")
        self.assertEqual(self.ports(), PORTS)

    def test_several_cables_are_all_or_nothing_or_in_doubt(self) -> None:
        self.change("Ethernet1/2", on_set="deny")
        self.hook.expect(on_cables("apply", UPLINK, SECOND), 1, "read-only user")
        self.assertEqual(self.ports(), PORTS)

        self.change("Ethernet1/2", on_set="ignore")
        call = on_cables("apply", UPLINK, SECOND)
        self.hook.expect(call, 75, "Ethernet1/2 is still enabled")
        self.change("Ethernet1/2", on_set="deny")
        self.change("swp1", on_set="deny")
        self.hook.expect(call, 75, "could not all be put back")
        # This is disabled between the claim and the change.
        self.change("Ethernet1/2", on_set="", enabled=False)
        self.change("swp1", on_set="")
        self.hook.expect(call, 1, "already disabled")
        self.assertEqual(self.ports(), PORTS | {"Ethernet1/2": {"enabled": False}})

    def test_bad_names_and_switches_that_cannot_be_used(self) -> None:
        for cable, cause in [("leaf:*|spine:1", "more than one port"),
                             ("leaf:swp1,swp2|spine:1", "more than one port"),
                             ("leaf:swp1]/x[a=b|spine:1", "more than one port"),
                             ("leaf:swp1\n|spine:1", "not the name of a port"),
                             ("leaf:swp77|spine:1", "no config/enabled for 'swp77'"),
                             ("../leaf:swp1|gpu-0:eth0", "no switch of")]:
            self.hook.expect(on_cables("apply", cable), 1, cause)
        self.hook.expect(on_cables("apply"), 1, "no cables")
        self.hook.expect(on_cables("apply", "leaf:swp1"), 2, "needs two ends")
        self.configure(self.switch.entry(password=PASSWORD + "!"))
        self.assertNotIn(PASSWORD, self.hook.expect(on_cables("apply", UPLINK), 1, "credentials"))
        self.assertEqual(self.ports(), PORTS)

        self.configure(self.switch.entry())
        self.hook.expect(on_cables("apply", UPLINK), 0, "Disabled")
        self.configure(self.switch.entry(address=f"127.0.0.1:{self.reserve_port()}"))
        undo = on_cables("undo", UPLINK)
        self.hook.expect(undo, 75, "cannot reach 127.0.0.1")
        self.hook.expect(on_cables("apply", SECOND, action_id="a2"), 75, "cannot reach")
        self.hook.expect(on_cables("undo", SECOND, action_id="a2"), 0, "Nothing to undo")
        self.configure(self.switch.entry())
        self.hook.expect(undo, 0, "Enabled leaf:swp1")
        self.assertEqual(self.ports(), PORTS)


# In clos(), where the hook runs on gpu-0.
FIRST_UPLINK = "leaf-0:3|spine-0:1"
ROUTES = {"leaf-0": "0,1", "spine-0": "0,1,4", "spine-1": "0,1,5", "leaf-1": "0,1,5,4"}


class Infiniband(SimulatedFabric):
    def prepare(self, fabric: str, *switches: Switch) -> None:
        need_tools("smpquery", "ibportstate")
        self.simulate(fabric)
        config = self.write("poller.yaml", json.dumps({"switches": switches}))
        self.hook = Caller(self, "infiniband-port", "--config", config, wrapper=self.inside)

    def diagnose(self, *argv: str) -> str:
        return subprocess.run([*self.inside, *argv], capture_output=True, text=True, check=True,
                              timeout=30, cwd=self.directory).stdout

    def state(self, switch: str, port: int) -> str:
        info = self.diagnose("smpquery", "-D", "portinfo", ROUTES[switch], str(port))
        return str(re.findall(r"PhysLinkState:\.*(\w+)", info)[0])

    def test_a_port_is_disabled_and_enabled_by_its_own_action_alone(self) -> None:
        self.prepare(clos(), SUBNET)
        self.route()
        call = on_cables("apply", FIRST_UPLINK)
        # The claim must be stored before the effect.
        draft = self.hook.state / "infiniband-port/ports.new"
        draft.mkdir(parents=True)
        self.hook.expect(call, 75, "cannot write")
        self.assertEqual(self.state("leaf-0", 3), "LinkUp")
        draft.rmdir()
        self.hook.expect(call, 0, "Disabled leaf-0:3.")
        # As a crash between the effect and the exit leaves it.
        calls = draft.with_name("calls")
        calls.write_text(calls.read_text().replace("\tdone\t", "\topen\t"))
        self.hook.expect(call, 0, "Disabled leaf-0:3.")
        for cable in (FIRST_UPLINK, "spine-0:1|leaf-0:3"):
            self.hook.expect(on_cables("apply", cable, action_id="a2"), 1,
                             "leaf-0:3 is already disabled")
        self.hook.expect(on_cables("undo", FIRST_UPLINK, action_id="a2"), 0, "Nothing to undo")
        self.assertEqual([self.state("leaf-0", 3), self.state("leaf-0", 4)], ["Disabled", "LinkUp"])
        self.hook.expect(on_cables("undo", FIRST_UPLINK), 0, "Enabled leaf-0:3.")
        self.assertEqual(self.state("leaf-0", 3), "Polling")

        self.diagnose("ibportstate", "-D", ROUTES["leaf-0"], "3", "disable")
        self.hook.expect(on_cables("undo", FIRST_UPLINK), 0, "Nothing to undo")
        self.hook.expect(on_cables("apply", "leaf-0:6|spine-1:2", FIRST_UPLINK), 1, "already")
        self.assertEqual([self.state("leaf-0", 3), self.state("leaf-0", 6)], ["Disabled", "LinkUp"])

    def test_a_port_that_was_enabled_meanwhile_passes_to_the_next_action(self) -> None:
        self.prepare(clos(), SUBNET)
        self.hook.expect(on_cables("apply", FIRST_UPLINK), 0, "Disabled")
        self.diagnose("ibportstate", "-D", ROUTES["leaf-0"], "3", "enable")
        self.hook.expect(on_cables("apply", FIRST_UPLINK, action_id="a2"), 0, "Disabled")
        self.hook.expect(on_cables("undo", FIRST_UPLINK), 0, "Nothing to undo")
        self.assertEqual(self.state("leaf-0", 3), "Disabled")

    def test_a_port_must_lead_where_the_target_says(self) -> None:
        self.prepare(clos(), SUBNET)
        for cable, cause in [("leaf-0:3|spine-1:1", "leads to port 1 of spine-0"),
                             ("leaf-0:3|spine-0:2", "leads to port 1 of spine-0"),
                             ("leaf-0:3|gpu-1:mlx5_0", "leads to port 1 of spine-0"),
                             ("leaf-0:2|gpu-3:mlx5_0", "of gpu-1 mlx5_0"),
                             ("leaf-0:2|gpu-1:mlx5_1", "of gpu-1 mlx5_0"),
                             ("leaf-0:0|spine-0:1", "no port numbered"),
                             ("leaf-0:7|spine-0:1", "no port numbered"),
                             ("leaf-0:259|spine-0:1", "no port numbered"),
                             ("leaf-[0-1]:2|gpu-1:mlx5_0", "no switch of")]:
            self.hook.expect(on_cables("apply", cable), 1, cause)
        self.assertEqual([self.state("leaf-0", 2), self.state("leaf-0", 3)], ["LinkUp"] * 2)
        self.hook.expect(on_cables("apply", "GPU-1.example.org:ib0|leaf-0:2"), 0, "leaf-0:2")
        self.assertEqual(self.state("leaf-0", 2), "Disabled")

    def test_the_way_back_is_never_cut(self) -> None:
        self.prepare(clos(), SUBNET)
        self.hook.expect(on_cables("apply", "leaf-0:1|gpu-0:mlx5_0"), 1, "this host's own link")
        spine = [f"leaf-{leaf}:{3 + up}|spine-0:{1 + 2 * leaf + up}"
                 for leaf in range(2) for up in range(2)]
        inner = ["|".join(reversed(cable.split("|"))) for cable in spine]
        self.hook.expect(on_cables("apply", *inner, switch="spine-0"), 1, "last route to spine-0")
        self.hook.expect(on_cables("apply", *spine, switch="spine-0"), 0, "Disabled leaf-0:3, ")
        places = [(f"leaf-{leaf}", port) for leaf in range(2) for port in (3, 4)]
        self.assertEqual({self.state(*place) for place in places}, {"Disabled"})
        self.hook.expect(on_cables("apply", "leaf-0:6|spine-1:2", action_id="a2"), 0, "Disabled")
        self.hook.expect(on_cables("apply", "leaf-0:5|spine-1:1", action_id="a3"), 1, "last route")
        self.console('Error "leaf-1" 100')
        undo = on_cables("undo", *spine, switch="spine-0")
        self.hook.expect(undo, 75, "enabled leaf-0:3 and leaf-0:4, but a sweep")
        self.hook.expect(on_cables("apply", "leaf-1:5|spine-1:3", action_id="a4"), 0, "spine-1:3")
        self.console('Error "leaf-1" 0')
        self.hook.expect(undo, 0, "Enabled leaf-1:3 and leaf-1:4.")
        self.assertNotIn("Disabled", {self.state(*place) for place in places})

    def test_switches_by_their_own_entries(self) -> None:
        self.prepare(FABRIC, LEAF, SPINE)
        self.hook.expect(on_cables("apply", "leaf-0:2|spine-0:1"), 1, "last route to the switch")
        self.hook.expect(on_cables("apply", "leaf-0:3|spine-0:1"), 1, "correct the topology")
        self.hook.expect(on_cables("apply", "other:1|spine-0:2"), 0, "Disabled spine-0:2")
        self.hook.expect(on_cables("apply", "leaf-0:2|spine-0:1", action_id="a2", switch="spine-0"),
                         1, "where a port is to be enabled again")
        self.console('Unlink "host"')
        self.hook.expect(on_cables("undo", "other:1|spine-0:2"), 75, "own link")

    def test_the_subnet_manager_is_not_cut_off(self) -> None:
        self.prepare(clos(), SUBNET)
        manager = self.spawn("opensm", self.opensm(), {"SIM_HOST": "gpu-1"})
        self.await_log("opensm", manager, "Entering MASTER state")
        self.hook.expect(on_cables("apply", "leaf-0:2|gpu-1:mlx5_0"), 1, "subnet manager on gpu-1")
        self.assertEqual(self.state("leaf-0", 2), "LinkUp")
