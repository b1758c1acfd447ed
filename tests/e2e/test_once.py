"""The agent's NIC counters as Prometheus text: with --once, and from a running agent."""

import os
import re
import subprocess
import time
import unittest
from pathlib import Path

from fabriclab import Lab, Spec, Unavailable, namespace_bed, unpacked
from fabriclab.daemons import program

from .metrics import by_label
from .programs import Daemon, ProgramTest
from .scenario import tool
from .sysfs_tree import add_adapter, write_files

_LABEL = r'\w+="(?:[^"\\\x00-\x1f]|\\["\\])*"'
_SAMPLE = re.compile(rf"(fabricscope_\w+(?:\{{{_LABEL}(?:,{_LABEL})*\}})?) (\S+)")
_HOSTILE = ['a"} 1\nevil{x="', "back\\slash\\", "\x1b[2J{0}%s$(id)", "\udcff\x01", "\udcfe\x02"]


def _samples(text: str) -> dict[str, str]:
    """Values stay text, since floats would hide what is lost past 2^53."""
    samples: dict[str, str] = {}
    for line in text.split("\n")[:-1]:
        if not line.startswith(("# HELP ", "# TYPE ")):
            sample = _SAMPLE.fullmatch(line)
            if sample is None or sample[1] in samples:
                raise AssertionError(f"malformed or repeated: {line!r}")
            samples[sample[1]] = sample[2]
    return samples


def _nic(metric: str, device: str, more: str = "", port: int = 1) -> str:
    return f'fabricscope_nic_{metric}{{device="{device}",port="{port}"{more}}}'


def _lacking(error: Unavailable) -> Exception:
    return error if os.environ.get("CI") == "true" else unittest.SkipTest(str(error))


class Once(ProgramTest):
    def setUp(self) -> None:
        super().setUp()
        self.sysfs = self.directory / "sys"
        self.sysfs.mkdir()

    def once(self, *flags: str) -> "subprocess.CompletedProcess[str]":
        outcome = self.run_program("fabricscope-agent", "--once", "--sysfs-root", str(self.sysfs),
                                   "--collector", self.dead_url, *flags)
        self.assertEqual(outcome.returncode, 0, outcome.stderr)
        return outcome

    def use_capture(self, name: str) -> None:
        if "FABRICSCOPE_SAMPLES" not in os.environ:
            self.skipTest("FABRICSCOPE_SAMPLES is not set")
        self.sysfs = Path(os.environ["FABRICSCOPE_SAMPLES"], "net/sysfs", name)

    def add_hostile_names(self) -> None:
        for name in _HOSTILE:
            port = add_adapter(self.sysfs, name)
            write_files(port / "hw_counters", dict.fromkeys([*_HOSTILE, "TxWait,VL15"], 7))
            write_files(port.parents[1], {"fw_ver": name})

    def test_counts_are_exact_and_one_bad_file_costs_only_itself(self) -> None:
        write_files(add_adapter(self.sysfs, "mlx5_0") / "counters", {
            "port_xmit_data": 2**61 + 1, "port_rcv_packets": 2**64 - 1, "link_downed": 255,
            "symbol_error": "N/A (no PMA)", "port_rcv_errors": "junk", "VL15_dropped": 3})
        add_adapter(self.sysfs, "mlx5_1")
        outcome = self.once("--data-dir", str(self.directory / "data"))
        samples = _samples(outcome.stdout)
        for series, value in {
            _nic("tx_bytes_total", "mlx5_0"): str(2**63 + 4),
            _nic("rx_packets_total", "mlx5_0"): str(2**64 - 1),
            _nic("counter_saturated", "mlx5_0", ',counter="link_downs"'): "1",
            _nic("driver_value", "mlx5_0", ',name="VL15_dropped"'): "3",
            _nic("speed_gbps", "mlx5_0"): "400",
            _nic("rx_symbol_errors_total", "mlx5_0"): None,
            _nic("rx_errors_total", "mlx5_0"): None,
            _nic("rx_errors_total", "mlx5_1"): "0",
            'fabricscope_counter_source_errors_total{source="mlx5_0:1"}': "1",
            'fabricscope_counter_source_up{source="mlx5_0:1"}': "1",
        }.items():
            self.assertEqual(samples.get(series), value, series)
        self.assertIn("port_rcv_errors: 'junk' is not a count", outcome.stderr)
        self.assertFalse((self.directory / "data").exists())

    def test_an_excluded_device_is_left_shut(self) -> None:
        add_adapter(self.sysfs, "mlx5_0")
        # Opening any of these would never end.
        for file in list(add_adapter(self.sysfs, "mlx5_1").parents[1].rglob("*")):
            if file.is_file():
                file.unlink()
                os.mkfifo(file)
        outcome = self.once("--config", self.write("agent.yaml", "exclude_nics: [mlx5_1]"))
        self.assertIn(_nic("up", "mlx5_0"), _samples(outcome.stdout))
        self.assertNotIn("mlx5_1", outcome.stdout + outcome.stderr)

    def test_a_tree_with_no_nic_says_so(self) -> None:
        outcome = self.once()
        self.assertEqual(outcome.stdout, "")
        self.assertIn("there is no NIC under", outcome.stderr)

    def test_output_that_cannot_be_written_is_a_failure(self) -> None:
        add_adapter(self.sysfs, "mlx5_0")
        with open("/dev/full", "wb") as full:
            outcome = subprocess.run(
                [program(Spec(), "fabricscope-agent"), "--once", "--sysfs-root", self.sysfs],
                stdout=full, stderr=subprocess.PIPE, text=True, timeout=30)
        self.assertEqual(outcome.returncode, 1)
        self.assertIn("No space left", outcome.stderr)

    def test_hostile_names_stay_text(self) -> None:
        self.add_hostile_names()
        write_files(self.sysfs / "class/infiniband" / _HOSTILE[2], {"hw_counters/x": "\x1b[2J"})
        outcome = self.once()
        samples = _samples(outcome.stdout)
        self.assertIn(_nic("up", r'a\"} 1?evil{x=\"'), samples)
        self.assertIn(_nic("driver_value", r"back\\slash\\", ',name="TxWait,VL15"'), samples)
        self.assertIn(_nic("up", "?[2J{0}%s$(id)"), samples)
        self.assertIn("is not a count", outcome.stderr)
        self.assertNotIn("\x1b", outcome.stderr)

    def test_node_exporter_accepts_the_text(self) -> None:
        try:
            exporter = unpacked.server("prometheus-node-exporter")
        except Unavailable as error:
            raise _lacking(error) from None
        self.add_hostile_names()
        write_files(add_adapter(self.sysfs, "mlx5_0"), {"counters/link_downed": 255})
        text = self.once().stdout
        self.write("nics.prom", text)
        port = self.reserve_port()
        process = subprocess.Popen(
            [exporter, f"--web.listen-address=127.0.0.1:{port}", "--collector.disable-defaults",
             "--collector.textfile", f"--collector.textfile.directory={self.directory}"],
            stderr=subprocess.DEVNULL)
        self.addCleanup(process.wait)
        self.addCleanup(process.kill)
        daemon = Daemon(process, port)
        self.eventually("node-exporter", lambda: daemon.request("GET", "/metrics")[0] == 200)
        scrape = daemon.request("GET", "/metrics")[1]
        self.assertIn("\nnode_textfile_scrape_error 0\n", scrape)
        self.assertEqual(scrape.count("\nfabricscope_"), len(_samples(text)))

    def test_an_h100_host_shows_its_saturated_counters(self) -> None:
        self.use_capture("gpud-h100")
        outcome = self.once()
        samples = _samples(outcome.stdout)
        self.assertEqual(outcome.stderr, "")
        self.assertEqual(samples[_nic("tx_bytes_total", "mlx5_0")], str(4 * 230442669431839))
        self.assertEqual(samples[_nic("retransmits_total", "mlx5_0")], "3")
        self.assertEqual(by_label(outcome.stdout, "fabricscope_nic_counter_saturated", "counter"),
                         {"rx_discards": 9, "link_downs": 1})
        self.assertIn(_nic("counter_saturated", "mlx5_1", ',counter="link_downs"'), samples)
        self.assertEqual(samples[_nic("width_lanes", "mlx5_0")], "4")
        self.assertNotIn(_nic("width_lanes", "mlx5_bond_0"), samples)

    def test_every_count_of_older_adapters_is_there(self) -> None:
        self.use_capture("procfs")
        samples = _samples(self.once().stdout)
        self.assertEqual(samples[_nic("tx_wait_ticks_total", "mlx4_0", port=2)], "3846")
        self.assertEqual(samples[_nic("width_lanes", "mlx4_0", port=2)], "4")
        self.assertEqual(samples[_nic("ack_timeouts_total", "mlx5_0")], "131")
        self.assertEqual(samples[_nic("mtu_bytes", "eth0")], "1500")
        for port in self.sysfs.glob("class/infiniband/*/ports/*"):
            labels = f'device="{port.parents[1].name}",port="{port.name}"'
            shown = [int(value) for series, value in samples.items()
                     if labels in series and re.search(r"_total\{|_driver_value", series)]
            self.assertCountEqual(shown, [
                int(file.read_text()) * (4 if file.name.endswith("_data") else 1)
                for file in port.glob("*counters/*") if file.name != "lifespan"])


class OnceOnVeth(unittest.TestCase):
    def test_reads_the_kernels_own_interfaces(self) -> None:
        try:
            namespace_bed.check()
        except Unavailable as error:
            raise _lacking(error) from None
        lab = self.enterContext(Lab.start(Spec(snmp=False), daemons=False))
        lab.sandbox.write("/run/lab/once.yaml", "nics: [eth0]")

        def once() -> dict[str, str]:
            outcome = lab.run("gpu-01", [program(lab.spec, "fabricscope-agent"), "--once",
                                         "--config", "/run/lab/once.yaml"])
            # It would complain of an ethtool request that the kernel had refused.
            self.assertEqual((outcome.code, outcome.stderr), (0, ""))
            return _samples(outcome.stdout)

        before = once()
        self.assertEqual(before[_nic("up", "eth0")], "1")
        self.assertEqual(before[_nic("mtu_bytes", "eth0")], "4200")
        self.assertNotIn(_nic("speed_gbps", "eth0"), before)
        self.assertNotIn(_nic("up", "eth1"), before)

        near, far = lab.fabric.nic_link("gpu-01:eth0"), lab.fabric.nic_link("gpu-02:eth0")
        lab.sandbox.check("gpu-01", tool("spray", 100, near.source.address, far.source.address))
        lab.network.set_cable_up("gpu-01:eth0", False)
        after = once()
        self.assertEqual((after[_nic("up", "eth0")], after[_nic("enabled", "eth0")]), ("0", "1"))
        downs, sent = _nic("link_downs_total", "eth0"), _nic("tx_packets_total", "eth0")
        self.assertEqual(int(after[downs]) - int(before[downs]), 1)
        self.assertIn(int(after[sent]) - int(before[sent]), range(100, 120))


class BlockedRead(ProgramTest):
    def test_delays_neither_probes_nor_other_nics_and_old_values_show_their_age(self) -> None:
        sysfs = self.directory / "sys"
        stuck, sound, _ = (add_adapter(sysfs, f"mlx5_{number}") for number in range(3))
        write_files(stuck, {"counters/port_rcv_errors": 5})
        ports = [("gpu-01", "mlx5_0"), ("gpu-01", "mlx5_1"), ("gpu-02", "mlx5_2")]
        self.write("topology.yaml", """\
version: 1
devices: [{name: gpu-01, role: host}, {name: gpu-02, role: host}, {name: leaf-0, role: switch}]
links:
""" + "".join(f"  - {{a: {{device: {host}, port: {port}, address: 127.0.77.{number}}},"
              f" b: {{device: leaf-0, port: swp{number}}}}}\n"
              for number, (host, port) in enumerate(ports, start=1)))
        config = self.write("agent.yaml", f"""\
transport: udp
udp_port: {20_000 + os.getpid() % 10_000}
counter_interval_s: 1
sysfs_root: {sysfs}
""")
        collector = self.start("collector")
        agent = self.start("agent", "--config", config, collector_url=collector.url)
        peer = subprocess.Popen(
            [program(Spec(), "fabricscope-agent"), "--config", config, "--name", "gpu-02",
             "--listen", f"127.0.0.1:{self.reserve_port()}", "--collector", collector.url,
             "--data-dir", self.directory / "peer"], stderr=subprocess.DEVNULL)
        self.addCleanup(peer.wait)
        self.addCleanup(peer.kill)

        def metric(name: str, label: str, value: str) -> float:
            scrape = agent.request("GET", "/metrics")[1]
            return by_label(scrape, f"fabricscope_{name}", label).get(value, -1)

        def errors(device: str) -> float:
            return metric("nic_rx_errors_total", "device", device)

        def answers() -> float:
            return metric("agent_answers_received_total", "port", "mlx5_0")

        def age(source: str) -> float:
            return metric("counter_source_age_seconds", "source", source)

        self.eventually("counters and answers", lambda: errors("mlx5_0") == 5 and answers() > 0)
        os.mkfifo(self.directory / "fifo")
        file = stuck / "counters/port_rcv_errors"
        (self.directory / "fifo").rename(file)
        self.eventually("the values to age", lambda: age("mlx5_0") > 3)

        answered = answers()
        write_files(sound, {"counters/port_rcv_errors": 9})
        self.eventually("the other NIC's news", lambda: errors("mlx5_1") == 9)
        self.eventually("more answers", lambda: answers() > answered + 20)
        self.assertEqual(errors("mlx5_0"), 5)
        self.assertGreater(age("mlx5_0"), age("mlx5_1"))

        asked_at = time.monotonic()
        agent.process.terminate()
        self.assertEqual(agent.process.wait(20), 0)
        self.assertLess(time.monotonic() - asked_at, 10)
