"""Polling by management datagrams, in a fabric that ibsim simulates and opensm routes."""

import os
import re
import subprocess

from .poller import PollerTest, Switch, need_server, need_tools, sample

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


class Infiniband(PollerTest):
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
        fabric = sample("ibnetdiscover/ndr-dgx-2025.txt").read_text()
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
