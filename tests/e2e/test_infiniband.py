"""Polling and discovery, in a fabric that ibsim simulates and opensm routes."""

import json
import os
import re
import subprocess
from collections.abc import Sequence
from pathlib import Path
from typing import Any

from .poller import Poller, PollerTest, Switch, need_server, need_tools, sample
from .programs import Daemon

# As ibnetdiscover writes it. The poller is on the first node.
FABRIC = """\
caguid=0x10
Ca 1 "host" # "gpu-01 mlx5_0"
[1](11) "leaf"[1] # lid 1 lmc 0 "leaf" lid 2 4xHDR

switchguid=0x100(100)
Switch 5 "leaf" # "MF0;leaf-0:MQM8700/U1" enhanced port 0 lid 2 lmc 0
[1] "host"[1](11) # "gpu-01 mlx5_0" lid 1 4xHDR
[2] "spine"[1] # "unnamed" lid 3 1xQDR
[3] "twin"[1] # "unnamed" lid 4 4xEDR

switchguid=0x200(200)
Switch 2 "spine" # "unnamed" enhanced port 0 lid 3 lmc 0
[1] "leaf"[2] # "leaf" lid 2 1xQDR

switchguid=0x300(300)
Switch 2 "twin" # "unnamed" enhanced port 0 lid 4 lmc 0
[1] "leaf"[3] # "leaf" lid 2 4xEDR
"""
LEAF = {"name": "leaf-0", "profile": "infiniband"}
SPINE = {"name": "spine-0", "profile": "infiniband", "guid": "0x200"}
SUBNET = {"name": "compute", "profile": "infiniband", "subnet": True, "adaptive_routing": False}
RECORDED = "ibnetdiscover/ndr-dgx-2025.txt"
REPOSITORY = Path(__file__).resolve().parents[2]

# Both ends, as DEVICE:PORT.
Cable = frozenset[str]


def clos() -> str:
    """Two leaves of two hosts, each with two cables to each of two spines."""
    cables = [(f"gpu-{host}", 1, f"leaf-{host // 2}", 1 + host % 2) for host in range(4)]
    cables += [(f"leaf-{leaf}", 3 + up, f"spine-{up // 2}", 1 + 2 * leaf + up % 2)
               for leaf in range(2) for up in range(4)]
    cables += [(far, far_port, near, port) for near, port, far, far_port in cables]
    return "\n".join(
        (f'Ca 1 "{node}" # "{node} mlx5_0"\n' if node.startswith("gpu") else f'Switch 6 "{node}"\n')
        + "".join(f'[{port}] "{far}"[{far_port}]\n'
                  for near, port, far, far_port in cables if near == node)
        for node in sorted({cable[0] for cable in cables}))


def port_names(topology: dict[str, Any]) -> list[str]:
    """By port id."""
    return [f'{topology["devices"][end["device"]]["name"]}:{end["name"]}'
            for cable in topology["cables"] for end in (cable["a"], cable["b"])]


def cables_of(topology: dict[str, Any]) -> set[Cable]:
    names = port_names(topology)
    return {frozenset(ends) for ends in zip(names[::2], names[1::2])}


class SimulatedFabric(PollerTest):
    def simulate(self, fabric: str = FABRIC) -> None:
        need_tools("ibsim", "ibsim-run", "stdbuf")
        socket_name = f"IBSIM_SOCKNAME=fabricscope-{os.getpid()}-{self.directory.name}"
        self.inside = ["env", socket_name, f"OSM_TMP_DIR={self.directory}",
                       f"OSM_CACHE_DIR={self.directory}", "ibsim-run"]
        self.ibsim = self.spawn(
            "ibsim", ["env", socket_name, "stdbuf", "-o0", "ibsim", "-s", "-N", "4096", "-S", "512",
                      "-P", "32768", self.write("fabric.txt", fabric)], stdin=subprocess.PIPE)
        self.await_log("ibsim", self.ibsim, "sim> ")

    def opensm(self, *flags: str) -> list[str]:
        return [*self.inside, need_server("opensm"), "--log_file", "stdout", *flags]

    def route(self) -> None:
        self.assertEqual(self.spawn("opensm", self.opensm("--once")).wait(60), 0)

    def console(self, *commands: str) -> None:
        assert self.ibsim.stdin is not None
        for command in commands:
            prompts = self.log_of("ibsim").count("sim> ")
            self.ibsim.stdin.write(f"{command}\n".encode())
            self.ibsim.stdin.flush()
            self.eventually(command, lambda: self.log_of("ibsim").count("sim> ") > prompts)


class Infiniband(SimulatedFabric):
    def set_counters(self, port: int, attribute: str = "PortCounters", **values: int) -> None:
        self.console(*(f'PerformanceSet "leaf"[{port}] {attribute}.{name}={value}'
                       for name, value in values.items()))

    def test_counts_states_and_speeds(self) -> None:
        self.simulate()
        self.route()
        # Port 4 has no cable, so no datagram adds to its counts.
        self.set_counters(4, "PortCountersExtended", PortXmitData=2**53 + 1, PortRcvData=1000,
                          PortRcvPkts=12)
        self.set_counters(4, SymbolErrorCounter=65535, LinkDownedCounter=255, PortRcvErrors=65534,
                          LinkErrorRecoveryCounter=3, PortXmitDiscards=5, PortXmitWait=77,
                          ExcessiveBufferOverrunErrors=2)
        polled = self.once(LEAF, SPINE, wrapper=self.inside)
        self.assertEqual(polled.port("leaf-0", "4"), {
            "up": 0, "enabled": 1, "physical_state": "Polling",
            # Data is counted in words of four bytes.
            "tx_bytes": 4 * (2**53 + 1), "rx_bytes": 4000, "rx_packets": 12, "tx_packets": 0,
            "rx_symbol_errors": 65535, "counter_saturated[rx_symbol_errors]": 1,
            "link_downs": 255, "counter_saturated[link_downs]": 1, "rx_errors": 65534,
            "link_recoveries": 3, "tx_discards": 5, "tx_wait_ticks": 77, "rx_discards": 2})
        for switch, port, lanes, speed in [("leaf-0", "1", 4, 200), ("leaf-0", "3", 4, 100),
                                           ("spine-0", "1", 1, 10)]:
            self.assert_has(polled.port(switch, port), {
                "up": 1, "physical_state": "LinkUp", "width_lanes": lanes, "speed_gbps": speed})

    def test_a_fabric_that_was_never_routed(self) -> None:
        self.simulate(re.sub(r"lid \d", "lid 0", FABRIC))
        self.assertIn("check that a subnet manager is running",
                      self.once(LEAF, wrapper=self.inside).problem("leaf-0"))

    def test_each_failure_costs_one_switch_and_names_its_cause(self) -> None:
        self.simulate()
        self.route()
        causes: list[tuple[Switch, str]] = [
            ({"name": "unnamed"}, "2 switches are described as unnamed; give its guid"),
            ({"name": "leaf-9"}, "no switch is described as leaf-9"),
            ({"name": "gone", "guid": "0x999"}, "no switch with the GUID 0x0000000000000999"),
            ({"name": "elsewhere", "local_device": "absent0"}, "cannot open absent0")]
        polled = self.once(LEAF, *(LEAF | keys for keys, _ in causes), wrapper=self.inside)
        for keys, cause in causes:
            self.assertIn(cause, polled.problem(keys["name"]))
        self.assertEqual([name for name, up in polled.sources().items() if up], ["leaf-0"])

    def test_a_guid_is_looked_up_at_the_subnet_manager(self) -> None:
        self.simulate()
        self.await_log("opensm", self.spawn("opensm", self.opensm()), "SUBNET UP")
        # A sweep asks for descriptions, so it would now fail to list the switch.
        self.console('Error "spine" 100 16')
        polled = self.once(SPINE, SPINE | {"name": "host", "guid": "0x11"}, wrapper=self.inside)
        self.assertEqual(polled.sources(), {"spine-0": 1, "host": 0}, polled.log)
        self.assertIn("is not that of a switch", polled.problem("host"))
        self.assertNotIn("path_query failed", polled.log)

    def test_clearing_saturation_and_a_switch_that_goes_away(self) -> None:
        self.simulate()
        self.route()
        self.set_counters(4, SymbolErrorCounter=65000)
        poller = self.start_poller(LEAF, SPINE, wrapper=self.inside)
        poller.await_sources({"leaf-0": 1, "spine-0": 1})
        self.set_counters(4, SymbolErrorCounter=65535)
        self.console('Unlink "leaf"[2]')
        poller.await_value("leaf-0", "4", "counter_saturated[rx_symbol_errors]", 1)
        self.assertIn("no answer from LID 3",
                      poller.await_sources({"leaf-0": 1, "spine-0": 0}).problem("spine-0"))
        self.assert_has(poller.await_value("leaf-0", "2", "up", 0), {"speed_gbps": None})

        self.set_counters(4, SymbolErrorCounter=0)
        self.console('ReLink "leaf"[2]')
        self.route()
        poller.await_value("leaf-0", "4", "counter_saturated[rx_symbol_errors]", None)
        self.set_counters(4, SymbolErrorCounter=6)
        poller.await_value("leaf-0", "4", "rx_symbol_errors", 65541)
        poller.await_sources({"leaf-0": 1, "spine-0": 1})

    def test_every_switch_of_a_recorded_fabric(self) -> None:
        fabric = sample(RECORDED).read_text()
        names = re.findall(r'^Switch.*# "MF0;(.*?):', fabric, re.MULTILINE)
        self.simulate(fabric)
        self.route()
        polled = self.once(*(LEAF | {"name": name} for name in names), wrapper=self.inside)
        self.assertEqual(list(polled.sources().values()), [1] * 40, polled.log)
        self.assertEqual(len(polled.ports(names[0])), 65)
        cabled = sum(len(re.findall(r"^\[", node, re.MULTILINE))
                     for node in fabric.split("\n\n") if "\nSwitch" in node)
        self.assertEqual(len(re.findall(r"^fabricscope_switch_up\{.* 1$", polled.text,
                                        re.MULTILINE)), cabled)


class Subnet(SimulatedFabric):
    def required_flags(self, role: str, collector_url: str | None = None) -> list[str]:
        if role == "collector" and not self.topology:
            return ["--data-dir", str(self.directory / role)]
        return super().required_flags(role, collector_url)

    def agent_flags(self, name: str, switches: Sequence[Switch], **more: Any) -> list[str]:
        """With no topology file, an agent would otherwise take up this machine's own NICs."""
        return super().agent_flags(name, switches, nics=["absent0"], **more)

    def tool(self, name: str, *arguments: str) -> str:
        need_tools(name)
        return subprocess.run([*self.inside, name, *arguments], capture_output=True, text=True,
                              check=True, timeout=60, cwd=self.directory).stdout

    def plan_from(self, dump: str) -> Daemon:
        """A collector whose topology file is an import of `dump`."""
        imported = self.run_program("fabricscope", "topology", "import", self.write("dump", dump))
        self.assertEqual(imported.returncode, 0, imported.stderr)
        self.write("topology.yaml", imported.stdout)
        return self.start("collector")

    def sweep_for(self, collector: Daemon) -> Poller:
        poller = self.start_poller(SUBNET, collector=collector, wrapper=self.inside)
        poller.await_sources({"compute": 1})
        return poller

    def get(self, daemon: Daemon, path: str) -> dict[str, Any]:
        status, body = daemon.request("GET", path)
        self.assertEqual(status, 200, body)
        return dict(json.loads(body))

    def spooled_surveys(self) -> dict[str, str]:
        """The text of each switch's."""
        reports = b"".join(path.read_bytes()
                           for path in sorted((self.directory / "poller/spool").glob("*.report")))
        text = subprocess.run(
            ["protoc", "--decode=fabricscope.wire.Report", "proto/agent.proto"], input=reports,
            capture_output=True, check=True, cwd=REPOSITORY).stdout.decode()
        return dict(re.findall(r'^  surveys \{\n +device: "(.*?)"(.*?)^  \}', text,
                               re.MULTILINE | re.DOTALL))

    def register_hosts(self, collector: Daemon, dump: str, most: int) -> dict[str, str]:
        """Plays the agents, since ibsim carries no probes. Returns each NIC's LID."""
        nics = re.findall(r'^\[.*# "(\S+) (mlx5_\d+)" lid (\d+)', dump, re.MULTILINE)
        hosts = sorted({host for host, _, _ in nics})
        for host in hosts[::max(len(hosts) // most, 1)]:
            registration = {"agent": host, "epoch": 1, "nics": [
                {"port": port, "transport": "TRANSPORT_INFINIBAND", "max_payload_bytes": 1024,
                 "endpoint": {"address": "/oAAAAAAAAAAAAAAAAAAAQ==", "lid": lid, "epoch": 1}}
                for owner, port, lid in nics if owner == host]}
            status, body = collector.request(
                "POST", "/v1/plan", json.dumps({"registration": registration}).encode(),
                {"Content-Type": "application/json"})
            self.assertEqual(status, 200, body)
        return {f"{host}:{port}": lid for host, port, lid in nics}

    def logged_paths(self, collector: Daemon) -> dict[tuple[str, str], list[str | None]]:
        """For each sender and receiver, the ports by which switches are entered."""
        names: list[str] = []
        plans: dict[str, list[dict[str, Any]]] = {}
        hops: dict[tuple[str, bool], list[int]] = {}
        cursor, head = 0, 1
        while cursor < head:
            batch = self.get(collector, f"/v1/log?after={cursor}")
            cursor, head = int(batch["records"][-1]["cursor"]), int(batch["head"])
            for record in batch["records"]:
                if "topology" in record:
                    names, plans, hops = port_names(record["topology"]), {}, {}
                elif "plan" in record:
                    plans[record["plan"]["agent"]] = record["plan"]["flows"]
                elif "path" in record:
                    hops[record["path"]["flow"], record["path"]["reverse"]] = record["path"]["hops"]
        return {(names[flow[sender]], names[flow[receiver]]):
                [names[hop] if hop >= 0 else None
                 for hop in hops.get((flow["id"], sender == "dst"), [-1])]
                for flows in plans.values() for flow in flows
                for sender, receiver in [("src", "dst"), ("dst", "src")]}

    def paths_agree_with_ibtracert(self, collector: Daemon, lids: dict[str, str]) -> bool:
        self.paths = self.logged_paths(collector)
        if not self.paths or not all(all(hops) for hops in self.paths.values()):
            return False
        pairs = self.write("pairs", "".join(f"{lids[a]} {lids[b]}\n" for a, b in self.paths))
        traces = self.tool("ibtracert", "--ports-file", pairs).split("From ")[1:]
        return list(self.paths.values()) == [
            [f"{name}:{port}" for port, name in re.findall(
                r'-> switch port \S+\[(\d+)\] lid \S+ "(?:MF0;)?([^:"]*)', trace)]
            for trace in traces]

    def test_a_recorded_fabric_is_surveyed_as_it_is_imported(self) -> None:
        dump = sample(RECORDED).read_text()
        self.simulate(dump)
        self.route()
        collector = self.plan_from(dump)
        planned = self.get(collector, "/v1/topology")
        # Restarted with no collector, a poller keeps its share, and its reports can be read.
        for process in (self.sweep_for(collector).daemon.process, collector.process):
            process.kill()
            process.wait()
        self.assertEqual(self.sweep_for(collector).scrape().problem("compute"), "")
        self.eventually("40 surveys", lambda: len(self.spooled_surveys()) == 40)
        cables = set()
        for switch, survey in self.spooled_surveys().items():
            self.assertRegex(survey, r'infiniband: true(?s:.*)forwarding \{\s+ports: "')
            cables |= {frozenset([f"{switch}:{port}", f"{far}:{far_port or '?1'}"])
                       for port, far, far_port in re.findall(
                           r'name: "(\d+)"\s+neighbour \{\s+device: "(.*)"\s+'
                           r'(?:port_names: "(.*)"\s+)?port_names: "0x[0-9a-f]{16}"', survey)}
        self.assertEqual(len(cables), 1074)
        self.assertEqual(cables, cables_of(planned))

    def test_paths_in_a_recorded_fabric_are_those_of_ibtracert(self) -> None:
        self.simulate(sample(RECORDED).read_text())
        self.route()
        dump = self.tool("ibnetdiscover")
        collector = self.plan_from(dump)
        planned = self.get(collector, "/v1/topology")
        self.sweep_for(collector)
        lids = self.register_hosts(collector, dump, 3)
        self.eventually("the paths", lambda: self.paths_agree_with_ibtracert(collector, lids))
        self.assertGreater(sum(len(hops) == 3 for hops in self.paths.values()), 50)
        working = self.get(collector, "/v1/topology")
        self.assertEqual((cables_of(working), working["displaced"]), (cables_of(planned), []))

    def test_paths_follow_the_subnet_manager_round_a_failed_cable(self) -> None:
        self.simulate(clos())
        self.route()
        dump = self.tool("ibnetdiscover")
        collector = self.plan_from(dump)
        self.sweep_for(collector)
        lids = self.register_hosts(collector, dump, 4)
        self.eventually("the paths", lambda: self.paths_agree_with_ibtracert(collector, lids))
        used = str(self.paths["gpu-0:mlx5_0", "gpu-2:mlx5_0"][1])
        self.console('Unlink "{}"[{}]'.format(*used.split(":")))
        self.route()
        self.eventually("new paths", lambda: self.paths_agree_with_ibtracert(collector, lids))
        self.assertNotIn(used, [hop for hops in self.paths.values() for hop in hops])

    def test_with_no_file_the_switches_and_their_cables_are_the_topology(self) -> None:
        self.simulate(clos())
        self.route()
        self.topology = ""
        collector = self.start("collector")
        self.sweep_for(collector)
        self.eventually("the cables", lambda: cables_of(self.get(collector, "/v1/topology")) == {
            frozenset([f"leaf-{leaf}:{3 + up}", f"spine-{up // 2}:{1 + 2 * leaf + up % 2}"])
            for leaf in range(2) for up in range(4)})
        shown = self.run_program("fabricscope", "topology", "show", "--collector", collector.url)
        self.assertIn("4 switches", shown.stdout)

    def test_two_swapped_cables_are_one_incident(self) -> None:
        self.simulate(clos())
        collector = self.plan_from(self.tool("ibnetdiscover"))
        self.console('Unlink "leaf-0"[3]', 'Unlink "leaf-0"[5]',
                     'Link "leaf-0"[3] "spine-1"[1]', 'Link "leaf-0"[5] "spine-0"[1]')
        self.route()
        analyzer = self.start("analyzer", collector_url=collector.url)
        self.sweep_for(collector)
        self.eventually("an incident",
                        lambda: bool(self.get(analyzer, "/v1/incidents")["incidents"]))
        incidents = self.get(analyzer, "/v1/incidents")["incidents"]
        self.assertEqual([incident["kind"] for incident in incidents], ["miscabling"])
        for plug in ("leaf-0:3", "leaf-0:5"):
            self.assertIn(plug, incidents[0]["summary"])

    def test_a_partial_or_failed_sweep_names_its_cause(self) -> None:
        self.simulate(clos())
        self.route()
        self.assertEqual(self.once(SUBNET, wrapper=self.inside).problem("compute"), "")
        for commands, up, cause in [
                (['Error "gpu-3" 100 17'], 1, "no answer about what is on leaf-1:2"),
                (['Error "gpu-3" 100 16'], 1, "no answer about the node 0x"),
                (['Error "gpu-3" 0', 'Error "spine-1" 100 25'], 1, "forwarding table of spine-1"),
                (['Unlink "gpu-0"'], 0, "the sweep found no switch")]:
            self.console(*commands)
            polled = self.once(SUBNET, wrapper=self.inside)
            self.assertEqual(polled.sources(), {"compute": up})
            self.assertIn(cause, polled.problem("compute"))

    def test_only_an_entry_that_asks_for_them_sends_datagrams(self) -> None:
        self.simulate(clos())
        self.console("Verbose 2")
        collector = self.start("collector")
        idle = self.start_poller(name="gpu-01", collector=collector, wrapper=self.inside)
        self.await_log("gpu-01", idle.daemon.process, "plan")
        self.once(wrapper=self.inside)
        self.assertNotIn("reached host", self.log_of("ibsim"))
        self.once(SUBNET, wrapper=self.inside)
        self.assertIn("reached host", self.log_of("ibsim"))
