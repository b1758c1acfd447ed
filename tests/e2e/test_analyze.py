"""`fabricscope analyze`, and what `replay` and `check` do with no fabric."""

import itertools
import json
import os
import subprocess

from fabriclab import Spec
from fabriclab.daemons import program
from fabriclab.lab import Json

from .programs import ProgramTest

_HOSTS = {f"gpu-{number:02}": f"leaf-{number // 2}" for number in range(8)}
_SPINES = ("spine-0", "spine-1")


def _topology() -> str:
    leaves = sorted(set(_HOSTS.values()))
    cables = [*_HOSTS.items(), *itertools.product(leaves, _SPINES)]
    return json.dumps({
        "version": 1,
        "devices": [{"name": name, "role": "host" if name in _HOSTS else "switch"}
                    for name in [*_HOSTS, *leaves, *_SPINES]],
        "links": [{"a": {"device": a, "port": f"to-{b}"}, "b": {"device": b, "port": f"to-{a}"}}
                  for a, b in cables]})


def _evidence(lossy: tuple[str, str] = ("", "")) -> list[str]:
    """Every path between hosts on different leaves. Those across `lossy` lose 2%."""
    paths = [[src, _HOSTS[src], spine, _HOSTS[dst], dst]
             for src, dst, spine in itertools.product(_HOSTS, _HOSTS, _SPINES)
             if _HOSTS[src] != _HOSTS[dst]]
    return [json.dumps({"path": path, "sent": 1000,
                        "lost": 20 if lossy in itertools.pairwise(path) else 0}) + "\n"
            for path in paths]


class Analyze(ProgramTest):
    def test_names_a_lossy_link_from_several_files_or_standard_input(self) -> None:
        link = "leaf-1:to-spine-0->spine-0:to-leaf-1"
        lines = _evidence(("leaf-1", "spine-0"))
        files = [self.write(f"{half}.jsonl", "".join(lines[half::2])) for half in (0, 1)]
        os.utime(files[0], (0, 1_798_192_800))
        os.utime(files[1], (0, 1_798_100_000))
        found = self._answer(*files)
        self.assertEqual(found["verdict"], "incidents")
        self.assertEqual([(it["kind"], it["suspects"][0]["name"], it["opened_at"])
                          for it in found["incidents"]],
                         [("packet_loss", link, "2026-12-25T10:00:00Z")])

        text = self._analyze("-", piped="".join(lines)).stdout
        for part in (link, "Suspects", "Next step", "standard input:"):
            self.assertIn(part, text)

    def test_names_a_hosts_link_from_the_ends_alone(self) -> None:
        lines = [json.dumps({"src": src, "dst": dst, "sent": 1000,
                             "lost": 30 if dst == "gpu-05" else 0})
                 for src, dst in itertools.permutations(_HOSTS, 2)]
        found = self._answer(self.write("ends.jsonl", "\r\n".join(lines)))
        self.assertEqual([it["suspects"][0]["name"] for it in found["incidents"]],
                         ["leaf-2:to-gpu-05->gpu-05:to-leaf-2"])

    def test_a_healthy_fabric_with_a_stray_loss_is_quiet(self) -> None:
        text = "".join(_evidence()).replace('"lost": 0', '"lost": 1', 1)
        found = self._answer(self.write("healthy.jsonl", text))
        self.assertEqual((found["verdict"], found["incidents"]), ("no_fault_found", []))

    def test_empty_evidence_is_no_evidence(self) -> None:
        for text in ("", "\n\n", '{"src": "gpu-00", "dst": "gpu-07", "sent": 0, "lost": 0}'):
            with self.subTest(text):
                path = self.write("empty.jsonl", text)
                found = self._answer(path)
                self.assertEqual((found["verdict"], found["incidents"]), ("no_evidence", []))
                for answer in (found["summary"], self._analyze(path).stdout):
                    self.assertIn("no evidence", answer)
                    self.assertNotRegex(answer.lower(), "healthy|no fault")

    def test_a_bad_line_is_refused_with_its_number(self) -> None:
        cases = {
            '{"src": "gpu-00", "dst": "gpu-99", "sent": 9, "lost": 0}': "unknown device 'gpu-99'",
            '{"path": ["gpu-00", "leaf-3", "gpu-07"], "sent": 9, "lost": 0}': "impossible path",
            '{"src": "gpu-00", "dst": "gpu-07", "sent": 9, "lost": 10}': "more lost",
            "src,dst,sent,lost": "not valid JSON",
        }
        for line, cause in cases.items():
            with self.subTest(line):
                path = self.write("bad.jsonl", "".join([*_evidence()[:2], line]))
                self._assert_refused(self._analyze(path, "--json"), f"{path}:3: {cause}")

    def test_files_that_cannot_be_used_are_refused(self) -> None:
        good = self.write("good.jsonl", "".join(_evidence()))
        self._assert_refused(self._analyze(good, f"{good}.missing"), f"{good}.missing")
        self._assert_refused(self._analyze(str(self.directory)), "directory")
        self._assert_refused(self._analyze(good, good), "twice")
        self._assert_refused(self._analyze(), "EVIDENCE")
        self._assert_refused(self.run_program("fabricscope", "analyze", "--topology", good, good),
                             f"{good}:")

    def _analyze(self, *arguments: str, piped: str = "") -> "subprocess.CompletedProcess[str]":
        return subprocess.run(
            [program(Spec(), "fabricscope"), "analyze",
             "--topology", self.write("fabric.json", _topology()), *arguments],
            input=piped, capture_output=True, text=True, timeout=30)

    def _answer(self, *files: str) -> Json:
        outcome = self._analyze(*files, "--json")
        self.assertEqual((outcome.returncode, outcome.stderr), (0, ""))
        return dict(json.loads(outcome.stdout))

    def _assert_refused(self, outcome: "subprocess.CompletedProcess[str]", cause: str) -> None:
        self.assertEqual((outcome.returncode, outcome.stdout), (2, ""))
        self.assertIn(cause, outcome.stderr)


class ReplayAndCheckUsage(ProgramTest):
    def test_wrong_usage_exits_2_and_an_absent_daemon_1(self) -> None:
        replay = ["replay", "--collector", self.dead_url]
        cases = [
            (replay, 2, "--from"),
            ([*replay, "--from", "yesterday"], 2, "yesterday"),
            ([*replay, "--from", "1h", "--to", "2h"], 2, "after"),
            ([*replay, "--from", "1h"], 1, f"collector at {self.dead_url}"),
            (["check"], 2, "HOST"),
            (["check", "gpu-[04-01]"], 2, "backwards"),
            (["check", "gpu-01", "--seconds", "61"], 2, "--seconds"),
            (["check", "gpu-01"], 1, f"analyzer at {self.dead_url}"),
        ]
        for arguments, code, cause in cases:
            with self.subTest(arguments):
                outcome = self.run_program("fabricscope", *arguments)
                self.assertEqual((outcome.returncode, outcome.stdout), (code, ""))
                self.assertIn(cause, outcome.stderr)

    def test_replay_of_a_store_without_reports_is_no_evidence(self) -> None:
        token = self.write("token", "a-token-for-this-test\n")
        config = self.write("config.yaml", json.dumps({"token_file": token}))
        replay = ["replay", "--from", "1h", "--json",
                  "--collector", self.start("collector", "--config", config).url]
        self.assertIn("--token-file", self.run_program("fabricscope", *replay).stderr)
        outcome = self.run_program("fabricscope", *replay, "--token-file", token)
        self.assertEqual(outcome.returncode, 0, outcome.stderr)
        self.assertEqual(json.loads(outcome.stdout)["verdict"], "no_evidence")
