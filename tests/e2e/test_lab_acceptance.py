"""A new rack is accepted, and then one of its cables goes bad. The probes are its only load."""

import json
import shlex
import signal
import time
from pathlib import Path

from fabriclab import Fault
from fabriclab.daemons import program
from fabriclab.lab import Json
from fabriclab.supervisor import DIRECTORY

from .scenario import DETECTION_S
from .test_lab_counters import CountedScenario

_RACK = "gpu-[01-02]"
_CABLES = 12  # four of the hosts, and four uplinks of each of two leaves
_PROLOG = Path(__file__).parents[2] / "deploy/examples/slurm-prolog.sh"
_PROLOGS = 40


def _with(result: Json, verdict: str) -> set[tuple[str, str]]:
    return {(cable["name"], it["name"]) for cable in result["cables"] for it in cable["criteria"]
            if it["verdict"] == verdict}


class NewRack(CountedScenario):
    def start_run(self, name: str, *arguments: str) -> None:
        command = shlex.join(self.lab.cli_command("accept", _RACK, *arguments))
        self.lab.sandbox.spawn(name, None, ["sh", "-c", f"exec {command} >{DIRECTORY}/{name}.out"],
                               f"{DIRECTORY}/{name}.log")

    def end_of(self, name: str) -> tuple[int, str]:
        return self.lab.sandbox.wait(name, 130), self.lab.sandbox.read(f"{DIRECTORY}/{name}.out")

    def prologs(self, *nodes: str) -> list[int]:
        """Their exit statuses. They start at once, and log to a file."""
        self.lab.sandbox.write(f"{DIRECTORY}/logger", f"#!/bin/sh\ncat >>{DIRECTORY}/syslog\n")
        self.lab.sandbox.check(None, ["chmod", "+x", f"{DIRECTORY}/logger"])
        programs = Path(program(self.lab.spec, "fabricscope")).parent
        lines = self.lab.sandbox.check(None, [
            "env", "-i", f"PATH={DIRECTORY}:{programs}",
            f"FABRICSCOPE_ANALYZER={self.lab.daemons.url('analyzer')}", "/bin/sh", "-c",
            'for node; do (SLURMD_NODENAME=$node "$0"; echo "$node $?") & done; wait',
            str(_PROLOG), *nodes]).splitlines()
        return [int(line.split()[1]) for line in sorted(lines)]

    def test_passes_while_clean_and_fails_its_one_bad_cable(self) -> None:
        self.start_counted_lab()
        self.lab.query("silence", _RACK, "leaf-0", "leaf-1")
        unknown = self.lab.cli("accept", "gpu-1", "--for", "5s")
        self.assertEqual(unknown.code, 2)
        self.assertIn("the nearest are gpu-01, ", unknown.stderr)

        began = time.monotonic()
        full = ("--for", "15s", "--require", "all", "--json")
        self.start_run("loaded", *full, "--min-load", "0.0001")
        self.start_run("idle", *full)
        self.start_run("endless", "--for", "12h")
        self.start_run("short", "--for", "5s")
        self.assertEqual(self.prologs(*["gpu-01"] * _PROLOGS), [0] * _PROLOGS)
        self.assertFalse(self.lab.sandbox.exists(f"{DIRECTORY}/syslog"), "some did not pass")
        self.note(f"{_PROLOGS} prologs passed at once, in {time.monotonic() - began:.1f} s")
        code, text = self.end_of("short")
        self.assertEqual((code, text.splitlines()[0]), (0, "Passed: 12 cables of 2 hosts."), text)
        self.assertIn("short form", text)

        self.lab.daemons.stop("analyzer")
        self.assertEqual(self.prologs("gpu-01"), [0])
        self.assertRegex(self.lab.sandbox.read(f"{DIRECTORY}/syslog"),
                         "cannot ask the analyzer.*\nexit status 1")
        self.expect("a run misses the analyzer", lambda: "Trying again" in self.lab.sandbox.read(
            f"{DIRECTORY}/endless.log"), 15)
        self.lab.daemons.start("analyzer")
        self.expect_ready("analyzer")

        # The two runs of 15 s are then over, and only wait for their last readings.
        time.sleep(max(0.0, began + 25 - time.monotonic()))
        link = self.lab.fabric.nic_link("gpu-02:eth1")
        bad = (f"{link.source}<->{link.target}", "loss")
        self.lab.faults.inject(str(link), Fault(10))
        self.expect("a silenced incident opens",
                    lambda: any(it.get("silenced_by") for it in self.incidents()), DETECTION_S)
        self.start_run("faulty", "--for", "5s", "--json")
        self.assertEqual(self.prologs("gpu-01", "gpu-02"), [0, 1])
        code, text = self.end_of("faulty")
        faulty = json.loads(text)
        self.note(faulty["summary"])
        self.assertEqual((code, faulty["verdict"], _with(faulty, "failed")), (3, "failed", {bad}))
        self.assertEqual(faulty["passed"], _CABLES - 1, text)

        self.lab.sandbox.send_signal("endless", signal.SIGINT)
        code, text = self.end_of("endless")
        self.assertEqual(code, 3)
        self.assertIn(f"Failed: 1 failed, {_CABLES - 1} untested and 0 passed", text)
        self.assertIn(f"Failed\n  {bad[0]}\n    loss ", text)
        self.assertIn(f"{bad[0]} is failing on loss",
                      self.lab.sandbox.read(f"{DIRECTORY}/endless.log"))

        code, text = self.end_of("loaded")
        loaded = json.loads(text)
        self.note(f"across the analyzer's restart: {loaded['summary']}")
        self.assertEqual((code, len(_with(loaded, "passed"))), (0, 6 * _CABLES), text)
        code, text = self.end_of("idle")
        idle = json.loads(text)
        self.assertEqual((code, idle["verdict"], _with(idle, "untested")),
                         (3, "untested", {(it["name"], "load") for it in idle["cables"]}))
