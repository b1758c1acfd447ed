"""Flags, config files and exit codes."""

import json
import subprocess

from fabriclab import Spec
from fabriclab.daemons import program

from .programs import DAEMONS, TOPOLOGY, ProgramTest

_PROGRAMS = ["fabricscope", *(f"fabricscope-{role}" for role in DAEMONS)]


class EveryProgram(ProgramTest):
    def test_version(self) -> None:
        for name in _PROGRAMS:
            with self.subTest(name):
                outcome = self.run_program(name, "--version")
                self.assertEqual(outcome.returncode, 0)
                self.assertRegex(outcome.stdout, rf"^{name} \d+\.\d+\.\d+")

    def test_help_names_the_flags_and_subcommands(self) -> None:
        shared = ["--config", "--check-config", "--data-dir", "--listen", "--insecure"]
        expected = {
            "fabricscope": ["--analyzer", "status", "incidents", "explain", "coverage", "path",
                            "check", "replay", "analyze"],
            "fabricscope-collector": [*shared, "--topology"],
            "fabricscope-analyzer": [*shared, "--collector"],
            "fabricscope-agent": [*shared, "--collector", "--name", "--transport", "--sysfs-root"],
        }
        for name, words in expected.items():
            with self.subTest(name):
                outcome = self.run_program(name, "--help")
                self.assertEqual(outcome.returncode, 0)
                self.assertEqual([word for word in words if word not in outcome.stdout], [])

    def test_unknown_flag_exits_2(self) -> None:
        for name in _PROGRAMS:
            with self.subTest(name):
                subcommand = ["status"] if name == "fabricscope" else []
                outcome = self.run_program(name, *subcommand, "--colour")
                self.assertEqual(outcome.returncode, 2)
                self.assertIn("--colour", outcome.stderr)


class Configuration(ProgramTest):
    def test_valid_config_passes_the_check(self) -> None:
        configs = {
            "collector": "retention_hours: 48\nprobes: {rate_per_nic: 20, sizes: [128, mtu]}\n",
            "analyzer": "log_level: debug\n",
            "agent": "transport: udp\nnics: ['absent*']\ntraffic_class: 106\n",
        }
        for role, config in configs.items():
            with self.subTest(role):
                outcome = self._check(role, "--config", self.write("good.yaml", config))
                self.assertEqual(outcome.returncode, 0, outcome.stderr)
                self.assertFalse((self.directory / role).exists(), "the check made a data dir")

    def test_bad_config_is_refused_with_file_line_and_cause(self) -> None:
        cases = [(role, "colour: blue", "colour") for role in DAEMONS] + [
            ("collector", "probes: {rate_per_nic: fast}", "fast"),
            ("analyzer", "listen: nowhere", "nowhere"),
            ("agent", "traffic_class: 256", "255"),
            ("agent", "transport: pigeon", "pigeon"),
            ("agent", "nics: a: b", "YAML"),
        ]
        for role, line, cause in cases:
            with self.subTest(role=role, line=line):
                config = self.write("bad.yaml", f"log_level: info\n{line}\n")
                self._assert_refused(self._check(role, "--config", config), f"{config}:2", cause)

    def test_config_from_a_pipe_is_read(self) -> None:
        outcome = subprocess.run(
            [program(Spec(), "fabricscope-collector"), "--check-config", "--config", "/dev/stdin"],
            input="colour: blue\n", capture_output=True, text=True, timeout=20)
        self._assert_refused(outcome, "colour")

    def test_missing_config_is_refused(self) -> None:
        missing = str(self.directory / "missing.yaml")
        for role in DAEMONS:
            with self.subTest(role):
                self._assert_refused(self._check(role, "--config", missing), missing)

    def test_bad_topology_is_refused_with_file_line_and_cause(self) -> None:
        cases = [("name: gpu-02, role: host", "name: gpu-02, role: host, shelf: 7", 4, "shelf"),
                 ("port: swp2", "port: swp1", 10, "swp1"),
                 ("device: gpu-02", "device: gpu-77", 9, "gpu-77")]
        for good, bad, line, cause in cases:
            self.write("topology.yaml", TOPOLOGY.replace(good, bad))
            for mode in (["--check-config"], ["--listen", f"127.0.0.1:{self.reserve_port()}"]):
                with self.subTest(bad=bad, mode=mode[0]):
                    outcome = self.run_program("fabricscope-collector", *mode,
                                               *self.required_flags("collector"))
                    self._assert_refused(outcome, f"{self.topology}:{line}", cause)

    def test_listening_beyond_loopback_needs_a_token_or_insecure(self) -> None:
        token = self.write("token", "a-token-for-this-test\n")
        config = self.write("config.yaml", json.dumps({"token_file": token}))
        listen = ["--listen", "0.0.0.0:7410"]
        for role in ("collector", "analyzer"):
            with self.subTest(role):
                self._assert_refused(self._check(role, *listen), "--insecure", "token_file")
                self.assertEqual(self._check(role, *listen, "--insecure").returncode, 0)
                self.assertEqual(self._check(role, *listen, "--config", config).returncode, 0)

    def _check(self, role: str, *arguments: str) -> "subprocess.CompletedProcess[str]":
        return self.run_program(f"fabricscope-{role}", "--check-config",
                                *self.required_flags(role), *arguments)

    def _assert_refused(self, outcome: "subprocess.CompletedProcess[str]", *words: str) -> None:
        self.assertEqual(outcome.returncode, 2, outcome.stderr)
        for word in words:
            self.assertIn(word, outcome.stderr)


class Cli(ProgramTest):
    def test_wrong_usage_exits_2(self) -> None:
        for arguments in (["frobnicate"], ["explain"], ["path", "gpu-01"],
                          ["incidents", "--state", "closed"], ["--analyzer", "://", "status"]):
            with self.subTest(arguments):
                outcome = self.run_program("fabricscope", *arguments)
                self.assertEqual(outcome.returncode, 2)
                self.assertTrue(outcome.stderr)

    def test_unreachable_analyzer_exits_1_and_is_named(self) -> None:
        outcome = self.run_program("fabricscope", "status", "--json")
        self.assertEqual((outcome.returncode, outcome.stdout), (1, ""))
        self.assertIn(self.dead_url.removeprefix("http://"), outcome.stderr)

    def test_answers_exit_0_and_unknown_names_exit_2(self) -> None:
        analyzer = self.start("analyzer", collector_url=self.start("collector").url)

        def ask(*arguments: str) -> "subprocess.CompletedProcess[str]":
            return self.run_program("fabricscope", "--analyzer", analyzer.url, *arguments)

        self.eventually("the topology to reach the analyzer",
                        lambda: int(json.loads(ask("status", "--json").stdout)["hosts"]) == 2)
        # With no agent there is no evidence, and that must not read as healthy.
        self.assertEqual(json.loads(ask("status", "--json").stdout)["verdict"], "unknown")
        self.assertEqual(json.loads(ask("incidents", "--json").stdout)["incidents"], [])
        coverage = json.loads(ask("coverage", "--json").stdout)
        self.assertEqual((coverage["links"], coverage["links_covered"]), (4, 0))
        for arguments in (["status"], ["incidents"], ["coverage"], ["path", "gpu-01", "gpu-02"]):
            with self.subTest(arguments):
                outcome = ask(*arguments)
                self.assertEqual(outcome.returncode, 0, outcome.stderr)
                self.assertTrue(outcome.stdout)
        for arguments in (["explain", "no-such-id"], ["path", "gpu-01", "gpu-77"]):
            with self.subTest(arguments):
                outcome = ask(*arguments)
                self.assertEqual(outcome.returncode, 2)
                self.assertIn(arguments[-1], outcome.stderr)
