"""The topology changes under a running system."""

import json
import signal
from pathlib import Path
from typing import Any

from .programs import TOPOLOGY, ProgramTest

_THIRD_HOST = TOPOLOGY.replace("links:\n", """\
  - {name: gpu-03, role: host}
links:
  - a: {device: gpu-03, port: absent0}
    b: {device: leaf-0, port: swp3}
""")


class Reload(ProgramTest):
    def setUp(self) -> None:
        super().setUp()
        self.collector = self.start("collector")
        self.analyzer = self.start("analyzer", collector_url=self.collector.url)

    def status(self) -> Any:
        return json.loads(self.analyzer.request("GET", "/v1/status")[1])

    def topology_command(self, *arguments: str) -> Any:
        done = self.run_program("fabricscope", "topology", *arguments, "--json",
                                "--collector", self.collector.url)
        self.assertEqual(done.returncode, 0, done.stderr)
        return json.loads(done.stdout)

    def test_an_edit_is_taken_up_and_the_old_version_is_kept(self) -> None:
        Path(self.topology).write_text(_THIRD_HOST)
        self.eventually("a third host", lambda: int(self.status()["hosts"]) == 3)
        new, old = self.topology_command("history")["versions"]
        self.assertEqual((new["cables"], old["cables"]), (3, 2))
        changes = self.topology_command("diff", "@previous")["changes"]
        self.assertEqual([it["text"] for it in changes],
                         ["gpu-03 is new.", "gpu-03:absent0<->leaf-0:swp3 is new."])
        self.assertEqual(self.topology_command("show", "@" + old["version"][:6])["hosts"], 2)
        self.assertEqual(len(self.topology_command("export")["links"]), 3)

        self.collector.process.terminate()
        self.collector.process.wait()
        self.collector = self.start("collector")
        self.assertEqual(self.topology_command("history")["versions"], [new, old])

    def test_a_bad_edit_keeps_the_old_topology_and_says_why(self) -> None:
        Path(self.topology).write_text(_THIRD_HOST.replace("swp3", "swp1"))
        self.collector.process.send_signal(signal.SIGHUP)
        self.eventually("a warning", lambda: any(
            "topology.yaml:11: duplicate port leaf-0:swp1" in it
            for it in self.status()["warnings"]))
        self.assertEqual(self.status()["hosts"], 2)
        self.assertIn("collector_topology_current 0", self.collector.request("GET", "/metrics")[1])

        Path(self.topology).write_text("# The same again.\n" + TOPOLOGY)
        self.eventually("the warning to go", lambda: not any(
            "topology.yaml" in it for it in self.status()["warnings"]))
        self.assertEqual(len(self.topology_command("history")["versions"]), 1)

    def test_a_version_that_is_not_there_is_bad_input(self) -> None:
        done = self.run_program("fabricscope", "topology", "show", "@previous",
                                "--collector", self.collector.url)
        self.assertEqual(done.returncode, 2)
        self.assertIn("'previous' names no topology", done.stderr)
