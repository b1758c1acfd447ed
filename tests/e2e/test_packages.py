"""What is in the packages, looked at without installing them."""

import hashlib
import json
import re
import subprocess
import tempfile
import unittest
from pathlib import Path

from .artefacts import BUILD, CHECKOUT, PREFIX, artefact, call, dependencies, folder, need
from .programs import DAEMONS, TOPOLOGY

_MOST_EXPOSURE = 3.0


class Unpacked(unittest.TestCase):
    def setUp(self) -> None:
        self.root = Path(self.enterContext(tempfile.TemporaryDirectory()))
        for deb in folder().glob("*.deb"):
            call("dpkg-deb", "--extract", deb, self.root)

    def check_config(self, role: str, text: str) -> "subprocess.CompletedProcess[str]":
        config = self.root / "trial.yaml"
        config.write_text(text)
        return subprocess.run([self.root / f"usr/bin/fabricscope-{role}", "--check-config",
                               "--config", config], capture_output=True, text=True)

    def test_units_are_valid_and_confined(self) -> None:
        need("package-tests", "systemd-analyze")
        for role in DAEMONS:
            name = f"fabricscope-{role}.service"
            committed = CHECKOUT / "deploy/systemd" / name
            self.assertEqual((self.root / "lib/systemd/system" / name).read_text(),
                             committed.read_text())
            rating = call("systemd-analyze", "security", "--offline=true", committed)
            exposure, = re.findall(r"Overall exposure level for \S+ ([\d.]+)", rating)
            self.assertLessEqual(float(exposure), _MOST_EXPOSURE, name)

            unit = self.root / name
            unit.write_text(committed.read_text().replace("=/usr/bin/", f"={self.root}/usr/bin/"))
            verify = ["systemd-analyze", "verify", "--recursive-errors=no", str(unit)]
            call(*verify)
            component = "agent" if role == "agent" else "server"
            drop_ins = self.root / f"usr/share/fabricscope/{component}-drop-ins"
            (self.root / f"{name}.d").symlink_to(drop_ins)
            call(*verify)
            (drop_ins / "misspelt.conf").write_text("[Service]\nWatchdogSecs=1\n")
            self.assertNotEqual(subprocess.run(verify, capture_output=True).returncode, 0)
            (drop_ins / "misspelt.conf").unlink()

    def test_configs_are_good_as_shipped_and_with_every_setting_in_use(self) -> None:
        # The examples name these files.
        call(self.root / "usr/bin/fabricscope", "ca", "init", self.root / "credentials",
             "--server", "mgmt-01")
        (self.root / "credentials/agent").rename(self.root / "agent-credentials")
        (self.root / "ca.pem").write_text((self.root / "credentials/ca.crt").read_text())
        for name in ("snmp.community", "webhook.key", "labels"):
            (self.root / name).write_text("a" * 32)
        (self.root / "fabric.yaml").write_text(TOPOLOGY)
        for role in DAEMONS:
            shipped = (self.root / f"etc/fabricscope/{role}.yaml").read_text()
            # Tokens without TLS are the alternative to credentials_dir.
            in_use = re.sub(r"^#(?!\w*token_file)(?=\w|  )", "", shipped, flags=re.MULTILINE)
            for text in (shipped, in_use.replace("/etc/fabricscope", str(self.root))):
                outcome = self.check_config(role, text)
                self.assertEqual(outcome.returncode, 0, outcome.stderr)

    def test_configs_list_every_key(self) -> None:
        sections = {"agent": [""], "analyzer": ["", "recovery", "recovery.guards"],
                    "collector": ["", "enrolment", "probes", "jobs", "jobs.slurm",
                                  "jobs.kubernetes"]}
        for role in DAEMONS:
            shipped = (self.root / f"etc/fabricscope/{role}.yaml").read_text()
            for section in sections[role]:
                path = section.split(".") if section else []
                text = "".join(f"{{{key}: " for key in path) + "{zzzzzz: 1}" + "}" * len(path)
                # The refusal lists the keys that there are.
                keys = self.check_config(role, text).stderr.strip().rpartition(" are ")[2]
                listed = re.findall(rf"^#?{'  ' * len(path)}(\w+):", shipped, flags=re.MULTILINE)
                self.assertEqual(set(re.split(", | and ", keys)) - set(listed), set(), role)

    def test_man_pages_describe_every_command_and_flag(self) -> None:
        need("package-tests", "man")
        for program in (self.root / "usr/bin").iterdir():
            page, = self.root.glob(f"usr/share/man/man?/{program.name}.?.gz")
            shown = subprocess.run(["man", "--warnings", "--local-file", page], text=True,
                                   capture_output=True, env={"MANWIDTH": "120", "PATH": "/usr/bin"})
            self.assertEqual((shown.returncode, shown.stderr), (0, ""))
            terms = re.findall(r"^  (?:-h,)?([a-z-]+)\b", call(program, "--help"), re.MULTILINE)
            self.assertGreater(len(terms), 4)
            for term in terms:
                self.assertIn(term, shown.stdout)
            if program.name == "fabricscope":
                self.assertRegex(shown.stdout, r"(?s)FABRICSCOPE TOPOLOGY IMPORT.*--keep-manage")

    def test_dashboards_are_where_their_provisioning_says(self) -> None:
        shipped = self.root / "usr/share/fabricscope/dashboards"
        provider = (shipped / "provisioning/dashboards/fabricscope.yaml").read_text()
        path, = re.findall(r"path: /(\S+)", provider)
        self.assertEqual(len(list((self.root / path).glob("*.json"))), 7)
        runbook, = set(re.findall(r"file:///(\S+)#",
                                  (shipped / "prometheus/fabricscope/rules.yml").read_text()))
        self.assertTrue((self.root / runbook).is_file())

    def test_bash_completes(self) -> None:
        for line, expected in {
                "fabricscope inci": ["incidents"],
                "fabricscope --json topology im": ["import"],
                "fabricscope incidents --state ": ["open", "resolved", "all"],
                "fabricscope topology import --keep": ["--keep-management"],
                "fabricscope topology import ": [],
                "fabricscope-agent --transport v": ["verbs"],
                "fabricscope-hook slurm-drain --sc": ["--scontrol"]}.items():
            words = line.split(" ")
            script = self.root / "usr/share/bash-completion/completions" / words[0]
            offered = call("bash", "-c", 'source "$0"; COMP_WORDS=("$@"); COMP_CWORD=$(($# - 1)); '
                           '"_${1//-/_}"; echo "${COMPREPLY[@]}"', script, *words)
            self.assertEqual(offered.split(), expected, line)


class Contents(unittest.TestCase):
    def setUp(self) -> None:
        self.scratch = Path(self.enterContext(tempfile.TemporaryDirectory()))

    def test_the_agent_needs_nothing_of_the_servers_or_of_the_modules(self) -> None:
        needed = dependencies(artefact("fabricscope-agent_*.deb"))
        self.assertLessEqual({"libibverbs1", "ibverbs-providers", "libssl3"}, needed)
        self.assertNotRegex(" ".join(needed), "grpc|absl|snmp|sqlite|curl|python|fabricscope")
        self.assertIn("libsnmp40", dependencies(artefact("fabricscope-snmp_*.deb")))

    def test_the_tarball_holds_all_that_it_loads_and_its_terms(self) -> None:
        call("tar", "-xf", artefact("*.tar.gz"), "-C", self.scratch)
        bundle = self.scratch / Path(PREFIX).name
        loader, = bundle.glob("lib/ld-linux*")
        for program in ("bin/fabricscope-agent", "lib/fabricscope/grpc.so",
                        "lib/fabricscope/snmp.so"):
            listing = call(loader, "--inhibit-rpath", "", "--library-path", bundle / "lib",
                           "--list", bundle / program)
            self.assertEqual({Path(it).parent for it in re.findall(r"=> (\S+)", listing)},
                             {bundle / "lib"})
        for provider in ("libmlx5.so.1", "libefa.so.1", "libbnxt_re-rdmav34.so"):
            self.assertIn(provider, call("patchelf", "--print-needed",
                                         bundle / "bin/fabricscope-agent").split())
        notice = (bundle / "share/licences/README").read_text()
        for package in ("libc6", "libssl3", "libibverbs1", "ibverbs-providers", "libgrpc29"):
            self.assertRegex(notice, rf"\n{package} +\S+=\d")
            self.assertIn("opyright", (bundle / f"share/licences/{package}.copyright").read_text())

    def test_the_images_blobs_match_their_names(self) -> None:
        call("tar", "-xf", artefact("*.oci.tar"), "-C", self.scratch)
        blobs = {it.name: it.read_bytes() for it in self.scratch.glob("blobs/sha256/*")}
        listed, = json.loads((self.scratch / "index.json").read_text())["manifests"]
        manifest = json.loads(blobs[listed["digest"].removeprefix("sha256:")])
        named = [listed, manifest["config"], *manifest["layers"]]
        self.assertCountEqual(
            [(it["digest"], it["size"]) for it in named],
            [(f"sha256:{hashlib.sha256(it).hexdigest()}", len(it)) for it in blobs.values()])

    def test_bad_arguments_are_explained(self) -> None:
        for arguments, status, message in (
                (["--build", str(self.scratch)], 1, "holds no built tree"),
                (["--build", str(BUILD), "--revision", "../1"], 2, "use a digit")):
            outcome = subprocess.run([CHECKOUT / "deploy/packaging/build", *arguments],
                                     capture_output=True, text=True)
            self.assertEqual(outcome.returncode, status)
            self.assertIn(message, outcome.stderr)
