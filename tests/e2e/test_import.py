"""`fabricscope topology import`, as it is run from a shell."""

import json
import os
import subprocess

from fabriclab import Spec
from fabriclab.daemons import program

from .programs import ProgramTest

_HEADER = "a_device,a_port,a_role,b_device,b_port,b_role,speed_gbps\n"
_SHEET = _HEADER + "gpu-01,eth0,host,leaf-0,swp1,switch,400\n"
_DOCUMENT = {
    "version": 1,
    "devices": [{"name": "gpu-01", "role": "host"}, {"name": "leaf-0", "role": "switch"}],
    "links": [{"a": {"device": "gpu-01", "port": "eth0"},
               "b": {"device": "leaf-0", "port": "swp1"}, "speed_gbps": 400}]}


class Import(ProgramTest):
    def test_reads_a_windows_sheet_from_standard_input(self) -> None:
        sheet = ("Cables\n" + _SHEET).replace(",", "\t").replace("\n", "\r\n").encode("utf-16")
        done = subprocess.run([program(Spec(), "fabricscope"), "topology", "import", "-", "--json"],
                              input=sheet, capture_output=True, timeout=30)
        self.assertEqual(json.loads(done.stdout), _DOCUMENT)
        self.assertEqual(done.stderr, b"Imported 1 host, 1 switch, 1 NIC and 1 cable.\n")

    def test_the_collector_accepts_the_output(self) -> None:
        done = self._import(self.write("cables.csv", _SHEET))
        checked = self.run_program("fabricscope-collector", "--check-config", "--topology",
                                   self.write("fabric.yaml", done.stdout))
        self.assertEqual(checked.returncode, 0, checked.stderr)

    def test_shows_a_conflict_between_files_and_keeps_the_first(self) -> None:
        plan = self.write("plan.csv", _SHEET)
        seen = self.write("seen.csv", _SHEET.replace("swp1", "swp2"))
        done = self._import(plan, seen, "--json")
        self.assertEqual((done.returncode, json.loads(done.stdout)), (0, _DOCUMENT))
        self.assertIn(f"{seen}:2: conflict: gpu-01:eth0 goes to leaf-0:swp2, but {plan}:2",
                      done.stderr)

    def test_options_set_roles_and_keep_management_links(self) -> None:
        sheet = self.write("cables.csv", _SHEET + "gpu-01,bmc,host,box,1,switch\n")
        self.assertIn("left out 1 management link", self._import(sheet).stderr)
        done = self._import("--keep-management", "--host", "b*", sheet)
        self.assertIn("{name: box, role: host}", done.stdout)

    def test_bad_input_exits_with_2_and_prints_no_topology(self) -> None:
        huge = self.write("huge.csv", _SHEET)
        os.truncate(huge, 257 << 20)
        bad = self.write("bad.csv", _SHEET.replace("400", "fast"))
        for arguments, message in (([bad], f"{bad}:2: speed_gbps 'fast'"),
                                   ([bad, "--format", "netbox"], "Termination A"),
                                   ([huge], "larger than 256 MiB"),
                                   ([str(self.directory / "absent")], "cannot read")):
            with self.subTest(message):
                done = self._import(*arguments)
                self.assertEqual((done.returncode, done.stdout), (2, ""))
                self.assertIn(message, done.stderr)

    def _import(self, *arguments: str) -> "subprocess.CompletedProcess[str]":
        return self.run_program("fabricscope", "topology", "import", *arguments)
