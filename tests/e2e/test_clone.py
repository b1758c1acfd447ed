"""Installing from a clone of the last commit, in a folder of its own. ccache makes it quick."""

import os
import re
import shutil
import subprocess
import tempfile
import unittest
from pathlib import Path

from .artefacts import BUILD, CHECKOUT, call, need
from .programs import DAEMONS


class Clone(unittest.TestCase):
    def test_builds_and_installs_and_then_needs_no_source(self) -> None:
        need("package-tests", "git", "ninja", "ccache")
        if not (CHECKOUT / ".git").exists():
            self.skipTest("this is not a git checkout")
        scratch = Path(self.enterContext(tempfile.TemporaryDirectory()))
        clone, prefix = scratch / "clone", scratch / "prefix"
        call("git", "clone", "--quiet", CHECKOUT, clone)
        shutil.rmtree(clone / ".git")
        # With other flags nothing would be in the cache.
        werror, = re.findall(r"^FABRICSCOPE_WERROR:.*", (BUILD / "CMakeCache.txt").read_text(),
                             re.MULTILINE)
        call("cmake", "-B", "build", "-G", "Ninja", f"-D{werror}", cwd=clone)
        call("cmake", "--build", "build", "--target", "programs", "--parallel",
             str(len(os.sched_getaffinity(0))), cwd=clone)

        install = ["cmake", "--install", "build", "--prefix", str(prefix)]
        call(*install, cwd=clone)
        config = prefix / "etc/fabricscope/agent.yaml"
        config.write_text("name: gpu-01\n")
        call(*install, cwd=clone)
        self.assertEqual(config.read_text(), "name: gpu-01\n")
        shutil.rmtree(clone)

        for role in DAEMONS:
            unit = (prefix / f"lib/systemd/system/fabricscope-{role}.service").read_text()
            check = re.findall(r"^ExecReload=(.*)", unit, re.MULTILINE)[0].split()
            self.assertEqual(check[0], f"{prefix}/bin/fabricscope-{role}")
            self.assertEqual(subprocess.run(check, capture_output=True).returncode, 0, check)
        self.assertIn("Is it the network", call(prefix / "bin/fabricscope", "--help"))
        for path in ("bin/fabricscope-hook", "lib/fabricscope/grpc.so", "lib/fabricscope/snmp.so",
                     "share/man/man1/fabricscope.1", "lib/sysusers.d/fabricscope-agent.conf"):
            self.assertTrue((prefix / path).is_file(), path)
