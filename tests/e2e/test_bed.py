"""The lab itself, since every scenario takes its word for what happened."""

import json
import os
import signal
import socket
import subprocess
import sys
import tempfile
import time
import unittest
from contextlib import suppress
from pathlib import Path

from fabriclab import Fault, Lab, Load, Spec
from fabriclab.fabric import Link, Port

from .scenario import tool

_LAB = Path(__file__).resolve().parents[2] / "deploy" / "lab" / "lab"


def _spray(lab: Lab, count: int, source: Link, targets: list[Link]) -> None:
    lab.sandbox.check(source.source.device, tool(
        "spray", count, source.source.address, *(link.source.address for link in targets)))


def _counted(lab: Lab, host: str, protocol: str, name: str) -> int:
    names, values = [line.split() for line in lab.run(host, ["cat", "/proc/net/snmp"]).stdout
                     .splitlines() if line.startswith(f"{protocol}:")]
    return int(values[names.index(name)])


def _delivered(lab: Lab, host: str) -> int:
    """Sprayed packets that reached a host, where nothing listens for them."""
    return _counted(lab, host, "Udp", "NoPorts")


def _received(lab: Lab, port: Port) -> int:
    counter = f"/sys/class/net/{port.interface}/statistics/rx_packets"
    return int(lab.run(port.device, ["cat", counter]).stdout)


class Wiring(unittest.TestCase):
    def test_flows_spread_over_every_link(self) -> None:
        for spec in (Spec(), Spec(hash_seeds=False), Spec(tiers=3, ipv6=True),
                     Spec(tiers=3, hash_seeds=False)):
            with self.subTest(spec), Lab.start(spec, daemons=False) as lab:
                nics = lab.fabric.nic_links()
                for nic in nics:
                    _spray(lab, 100, nic, [other for other in nics
                                           if other.source.device != nic.source.device])
                for switch in lab.fabric.switch_tiers:
                    ports = json.loads(lab.run(switch, ["ip", "-json", "-stats", "link"]).stdout)
                    # An even share is 200 or more, with the ICMP errors that come back.
                    idle = [port["ifname"] for port in ports if port["ifname"].startswith("swp")
                            and port["stats64"]["tx"]["packets"] < 100]
                    self.assertEqual(idle, [], switch)

    def test_a_fault_drops_its_share_in_its_direction(self) -> None:
        with Lab.start(Spec(), daemons=False) as lab:
            near, far = lab.fabric.nic_link("gpu-01:eth0"), lab.fabric.nic_link("gpu-04:eth1")

            def arriving(source: Link, target: Link) -> int:
                before = _delivered(lab, target.source.device)
                _spray(lab, 1000, source, [target])
                return _delivered(lab, target.source.device) - before

            self.assertEqual(arriving(near, far), 1000)
            lab.faults.inject(str(near), Fault(20))
            # Six standard deviations.
            self.assertAlmostEqual(arriving(near, far), 800, delta=76)
            self.assertEqual(arriving(far, near), 1000)
            lab.faults.inject(str(near))
            self.assertEqual(arriving(near, far), 0)
            # The packets are 33 bytes long, have DSCP 0, and come from ports 20000 to 20999.
            for fault, left in ((Fault(larger_than=33), 1000), (Fault(larger_than=32), 0),
                                (Fault(dscp=26), 1000), (Fault(dscp=0), 0),
                                (Fault(ports_percent=25), 768)):
                lab.faults.inject(str(near), fault)
                self.assertEqual(arriving(near, far), left, str(fault))
            lab.faults.heal()
            self.assertEqual(arriving(near, far), 1000)

    def test_a_queue_overflows_only_while_its_load_lasts(self) -> None:
        with Lab.start(Spec(ipv6=True, snmp=False), daemons=False) as lab:
            near, far = lab.fabric.nic_link("gpu-01:eth0"), lab.fabric.nic_link("gpu-04:eth1")
            link = lab.congestion.start(str(far.reverse), Load(percent=300, seconds=2))
            lab.wait_for("the load to end", lambda: not lab.congestion.active(), 20)
            queue = json.loads(lab.run(link.source.device, [
                "tc", "-json", "-stats", "qdisc", "show", "dev", link.source.interface]).stdout)[0]
            self.assertGreater(queue["drops"], 100)
            # Two seconds of three times 10 Mb/s.
            self.assertLessEqual(queue["drops"] + queue["packets"], 1900)
            self.assertEqual((lab.congestion.stop(), lab.congestion.stop()), ([link], []))
            before = _received(lab, far.source)
            _spray(lab, 400, near, [far])
            self.assertGreaterEqual(_received(lab, far.source) - before, 400)

    def test_swapped_plugs_lead_elsewhere_and_still_carry_traffic(self) -> None:
        uplinks, nics = ("leaf-0:swp49", "leaf-0:swp51"), ("gpu-01:eth0", "gpu-01:eth1")
        at_start = [nics, ("leaf-3:swp49", "leaf-3:swp51")]
        for spec in (Spec(snmp=False, swaps=at_start), Spec(snmp=False, ipv6=True, swaps=at_start)):
            with self.subTest(spec), Lab.start(spec, daemons=False) as lab:
                plan = lab.fabric.topology()
                for swap, leaf, spine in ((uplinks, "leaf-1", "spine-1"),
                                          (nics, "leaf-0", "spine-1"),
                                          (nics, "leaf-1", "spine-1"),
                                          (uplinks, "leaf-1", "spine-0")):
                    lab.swap(*swap)
                    near, far = lab.fabric.nic_link(nics[0]), lab.fabric.nic_link("gpu-04:eth1")
                    trunk, = (it for it in lab.fabric.cables if str(it.source) == uplinks[0])
                    self.assertEqual((near.target.device, trunk.target.device), (leaf, spine))
                    ports = [near.target, near.source, far.source, trunk.target]
                    before = [_received(lab, port) for port in ports]
                    _spray(lab, 100, near, [far])
                    _spray(lab, 100, far, [near])
                    _spray(lab, 100, lab.fabric.nic_link("gpu-02:eth0"), [far])
                    for port, count, least in zip(ports, before, (100, 100, 200, 10)):
                        self.assertGreaterEqual(_received(lab, port) - count, least, (swap, port))
                self.assertEqual(lab.fabric.topology(), plan)

    def test_silent_switches_forward_but_answer_no_trace(self) -> None:
        for silent in (False, True):
            with self.subTest(silent), Lab.start(Spec(snmp=False, silent=silent), False) as lab:
                near, far = lab.fabric.nic_link("gpu-01:eth0"), lab.fabric.nic_link("gpu-04:eth1")
                # Three switches lie between them.
                for hop_limit, delivered in ((3, 0), (4, 20)):
                    lab.sandbox.sysctl("gpu-01", {"net.ipv4.ip_default_ttl": str(hop_limit)})
                    _spray(lab, 20, near, [far])
                    self.assertEqual(_delivered(lab, "gpu-04"), delivered)
                self.assertEqual(_counted(lab, "gpu-01", "Icmp", "InTimeExcds"),
                                 0 if silent else 20)

    def test_routing_goes_round_a_cable_that_is_down(self) -> None:
        for spec in (Spec(), Spec(cables=1, ipv6=True)):
            with self.subTest(spec), Lab.start(spec, daemons=False) as lab:
                near, far = lab.fabric.nic_link("gpu-01:eth0"), lab.fabric.nic_link("gpu-04:eth1")
                cable = lab.fabric.between("leaf-3", "spine-0")[0]
                for up in (False, True):
                    lab.network.set_cable_up(str(cable.source), up)
                    before = _received(lab, cable.source), _received(lab, far.source)
                    _spray(lab, 400, near, [far])
                    self.assertEqual(_received(lab, cable.source) - before[0] > 50, up)
                    self.assertGreaterEqual(_received(lab, far.source) - before[1], 400)


class Driver(unittest.TestCase):
    """The `lab` command. Its processes are known by the HOME that they inherit."""

    def setUp(self) -> None:
        self.home = self.enterContext(tempfile.TemporaryDirectory())
        self.command = [sys.executable, str(_LAB), "--name", f"test-{os.getpid()}"]
        cache = os.environ.get("XDG_CACHE_HOME") or str(Path.home() / ".cache")
        self.environment = {**os.environ, "HOME": self.home, "TMPDIR": self.home,
                            "XDG_CACHE_HOME": cache}
        self.network = self._network()
        self.addCleanup(self._lab, "down")

    def test_commands_work_and_down_leaves_nothing(self) -> None:
        started = self._lab("up")
        self.assertEqual(started.returncode, 0, started.stderr)
        self._assert_running()
        link = self._lab("links").stdout.split()[0]
        self.assertEqual(self._lab("break", link, "--loss", "0.5").returncode, 0)
        self.assertIn(f"{link} loses 0.5%", self._lab("status").stdout)
        self.assertIn(link, self._lab("heal").stdout)
        self.assertNotIn(link, self._lab("status").stdout)
        self.assertIn("loses 100% of packets over 900 bytes from 10% of source ports with DSCP 26",
                      self._lab("break", link, "--larger-than", "900", "--ports", "10",
                                "--dscp", "26").stdout)
        uplink = "leaf-1:swp49->spine-0:swp3"
        self.assertIn("offered 150%", self._lab("congest", uplink, "--load", "150").stdout)
        self.assertIn(f"{uplink} is congested", self._lab("status").stdout)
        self.assertEqual(self._lab("heal", uplink).stdout, f"{uplink} is healed\n")
        self.assertNotIn("congested", self._lab("links").stdout)
        self._lab("throttle", uplink, "--rate", "40")
        self.assertIn(f"{uplink} is throttled to 40 Mb/s", self._lab("status").stdout)
        self.assertEqual(self._lab("heal", uplink).stdout, f"{uplink} is healed\n")
        self.assertIn("Rank 3 is on gpu-04", self._lab("job", "start").stdout)
        self.assertEqual(self._lab("job", "slow", "3", "--factor", "1.5").returncode, 0)
        self.assertIn("use 0 to 3", self._lab("job", "freeze", "4").stderr)
        self.assertEqual(self._lab("job", "stop").stdout, "The job ring has ended.\n")
        self.assertEqual(self._lab("cable", "down", "leaf-0:swp49").returncode, 0)
        self.assertIn("leaf-0:swp49<->spine-0:swp1 is down", self._lab("status").stdout)
        self.assertEqual(self._lab("swap", "leaf-2:swp49", "leaf-2:swp51").returncode, 0)
        self.assertIn("leaf-2:swp49<->spine-1:swp5 is not as planned", self._lab("status").stdout)
        self.assertEqual(json.loads(self._lab("cli", "status", "--json").stdout)["hosts"], 4)
        self.assertIn("swp49", self._lab("exec", "leaf-0", "ls", "/sys/class/net").stdout)
        self.assertEqual(self._lab("exec", "gpu-01", "printf", "%s", "$HOME; *").stdout, "$HOME; *")
        self.assertEqual(self._lab("agent", "stop", "gpu-02").returncode, 0)
        self.assertRegex(self._lab("status").stdout, r"gpu-02 .* exited 0")

        for cause, *arguments in (["already up", "up"], ["leaf-9", "break", "leaf-9"],
                                  ["101", "break", link, "--loss", "101"],
                                  ["nan", "break", link, "--loss", "nan"],
                                  ["DSCP is 64", "break", link, "--dscp", "64"],
                                  ["leaving a switch", "congest", link],
                                  ["1 to 3600", "congest", uplink, "--seconds", "1e9"],
                                  ["one direction", "throttle", "leaf-1"],
                                  ["no job is running", "job", "slow", "0"],
                                  ["6 cables", "cable", "down", "leaf-0"],
                                  ["mend it first", "swap", "leaf-0:swp49", "leaf-0:swp51"],
                                  ["same cable", "swap", "leaf-1:swp49", "spine-0:swp3"],
                                  ["two NICs", "swap", "gpu-01:eth0", "leaf-1:swp1"],
                                  ["HOST=LABEL", "demo", "--label", "gpu-9*=zone-a"],
                                  ["gpu-77", "agent", "stop", "gpu-77"],
                                  ["not running", "agent", "kill", "gpu-02"],
                                  ["nowhere", "exec", "nowhere", "true"],
                                  ["--tiers", "demo", "--tiers", "4"]):
            with self.subTest(arguments):
                refusal = self._lab(*arguments)
                self.assertEqual(refusal.returncode, 2)
                self.assertIn(cause, refusal.stderr)

        self.assertEqual(self._lab("down").returncode, 0)
        self._assert_nothing_left(within_s=0)

    def test_ctrl_c_leaves_nothing(self) -> None:
        self._interrupt(signal.SIGINT)
        self._assert_nothing_left(within_s=0)

    def test_sigkill_leaves_nothing(self) -> None:
        self._interrupt(signal.SIGKILL)
        self._assert_nothing_left(within_s=10)

    def test_works_without_snmpd_and_says_so(self) -> None:
        # Nothing can be unpacked into a cache that is a file.
        self.environment["XDG_CACHE_HOME"] = os.devnull
        outcome = self._lab("run", "fabricscope", "status", "--json")
        self.assertEqual(outcome.returncode, 0, outcome.stderr)
        self.assertIn("the switches' counters will not be read", outcome.stderr)
        self.assertEqual(len(json.loads(outcome.stdout)["agents"]), 4)

    def _interrupt(self, number: signal.Signals) -> None:
        # A shell starts background jobs with SIGINT ignored, and children inherit that.
        argv = ["env", "--default-signal=INT", *self.command, "up", "--foreground"]
        with subprocess.Popen(argv, env=self.environment, stdout=subprocess.PIPE) as driver:
            try:
                assert driver.stdout is not None
                self.assertIn(b"is up", driver.stdout.readline())
                self._assert_running()
            finally:
                driver.send_signal(number)

    def _assert_running(self) -> None:
        # The driver, unshare, the supervisor, two servers and four agents.
        self.assertGreaterEqual(len(self._processes()), 9)
        self.assertEqual(self._network(), self.network)

    def _assert_nothing_left(self, within_s: float) -> None:
        deadline = time.monotonic() + within_s
        while self._processes() and time.monotonic() < deadline:
            time.sleep(0.1)
        # Only processes hold the lab's namespaces and its tmpfs.
        self.assertEqual(self._processes(), [])
        self.assertEqual(os.listdir(self.home), [])
        self.assertFalse(os.path.exists("/run/lab"))
        self.assertEqual(self._network(), self.network)
        self.assertIn("not up", self._lab("status").stderr)

    def _lab(self, *arguments: str) -> "subprocess.CompletedProcess[str]":
        return subprocess.run([*self.command, *arguments], env=self.environment, text=True,
                              capture_output=True, timeout=180)

    def _processes(self) -> list[str]:
        found = []
        for process in Path("/proc").glob("[0-9]*"):
            with suppress(OSError):  # It has exited, or is another user's.
                if f"HOME={self.home}".encode() in (process / "environ").read_bytes().split(b"\0"):
                    found.append((process / "cmdline").read_text())
        return found

    @staticmethod
    def _network() -> list[object]:
        return [socket.if_nameindex(), sorted(Path("/run/netns").glob("*")),
                Path("/proc/sys/net/ipv4/icmp_ratelimit").read_text()]
