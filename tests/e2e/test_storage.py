"""Backups of running daemons, and what they do with a damaged file."""

import json
import random
import shutil
import sqlite3
import subprocess
import time
from contextlib import closing
from pathlib import Path

from .programs import ProgramTest

_FIXTURES = Path(__file__).resolve().parents[1] / "store/fixtures"


def report_batch(sequence, flows=1):
    now = int(time.time() * 1e6)
    noise = random.Random(sequence)
    return json.dumps({"sent_at_us": now, "reports": [{
        "agent": "gpu-01", "epoch": 1, "sequence": sequence, "start_us": now, "end_us": now,
        "delivered": [noise.getrandbits(30) for _ in range(flows)]}]})


def stored_reports(get):
    """The sequence numbers of the log's reports."""
    sequences, after = [], 0
    while True:
        batch = json.loads(get(f"/v1/log?after={after}")[1])
        sequences += [int(it["report"]["report"]["sequence"])
                      for it in batch["records"] if "report" in it]
        after = int(batch["records"][-1]["cursor"]) if batch["records"] else after
        if after >= int(batch["head"]):
            return sequences


class Backups(ProgramTest):
    def run_on_data(self, role, *arguments):
        return self.run_program(f"fabricscope-{role}", "--data-dir", str(self.directory / role),
                                *arguments)

    def back_up(self, role):
        saved = self.directory / f"{role}-backup"
        done = self.run_on_data(role, "--backup", str(saved))
        self.assertEqual(done.returncode, 0, done.stderr)
        subprocess.run(["sha256sum", "--check", "--strict", "--quiet", "MANIFEST"], cwd=saved,
                       check=True)
        for path in saved.iterdir():
            if path.name != "MANIFEST":
                self.assertTrue(list(_FIXTURES.glob(f"{path.name}.*")),
                                f"{path.name} has no fixture; see docs/storage.md")
        return str(saved)

    def lose(self, role, daemon):
        daemon.process.kill()
        daemon.process.wait()
        shutil.rmtree(self.directory / role)

    def post(self, collector, sequence):
        status, body = collector.request("POST", "/v1/reports", report_batch(sequence).encode(),
                                         {"Content-Type": "application/json"})
        self.assertEqual(status, 200, body)

    def test_a_restored_collector_has_its_reports_and_its_analyzer_carries_on(self):
        collector = self.start("collector")
        analyzer = self.start("analyzer", collector_url=collector.url)
        self.post(collector, 1)
        saved = self.back_up("collector")
        self.post(collector, 2)
        refused = self.run_on_data("collector", "--restore", saved)
        self.assertEqual(refused.returncode, 1)
        self.assertIn("needs the daemon stopped", refused.stderr)
        self.eventually("readiness", lambda: analyzer.request("GET", "/readyz")[0] == 200)
        before = json.loads(collector.request("GET", "/v1/log")[1])

        self.lose("collector", collector)
        self.eventually("staleness", lambda: analyzer.request("GET", "/readyz")[0] == 503)
        done = self.run_on_data("collector", "--restore", saved)
        self.assertEqual(done.returncode, 0, done.stderr)
        collector = self.start("collector", port=collector.port)
        for sequence in (1, 3):
            self.post(collector, sequence)
        self.assertEqual(stored_reports(lambda path: collector.request("GET", path)), [1, 3])
        after = json.loads(collector.request("GET", f"/v1/log?after={before['head']}")[1])
        self.assertEqual((after["log_id"], after["has_gap"]), (before["log_id"], True))
        self.assertIn("topology", after["records"][0])
        self.eventually("readiness", lambda: analyzer.request("GET", "/readyz")[0] == 200, 60)

    def test_a_restored_analyzer_has_its_silences_and_does_not_act(self):
        collector = self.start("collector")
        analyzer = self.start("analyzer", collector_url=collector.url)
        self.eventually("readiness", lambda: analyzer.request("GET", "/readyz")[0] == 200)
        silenced = self.run_program("fabricscope", "--analyzer", analyzer.url, "silence", "gpu-02")
        self.assertEqual(silenced.returncode, 0, silenced.stderr)
        self.assertNotIn("A restore", analyzer.request("GET", "/v1/recovery")[1])
        saved = self.back_up("analyzer")
        self.lose("analyzer", analyzer)
        self.assertIn("a backup of fabricscope-analyzer",
                      self.run_on_data("collector", "--restore", saved).stderr)
        self.assertIn("recovery resume", self.run_on_data("analyzer", "--restore", saved).stdout)
        analyzer = self.start("analyzer", collector_url=collector.url)
        self.assertIn("gpu-02", analyzer.request("GET", "/v1/silences")[1])
        self.assertEqual(json.loads(analyzer.request("GET", "/v1/recovery")[1])["paused"]["by"],
                         "A restore")

    def test_files_that_are_damaged_or_newer_are_named_and_left_alone(self):
        for role in ("collector", "analyzer"):
            daemon = self.start(role)
            daemon.process.terminate()
            daemon.process.wait()
            for path in (self.directory / role).glob("*.db"):
                with self.subTest(path.name):
                    self.refuse_spoilt(role, path)

    def refuse_spoilt(self, role, path):
        sound = path.read_bytes()
        damaged = sound[:100] + b"x" * (len(sound) - 100)
        path.write_bytes(damaged)
        outcome = self.run_program(f"fabricscope-{role}", *self.required_flags(role),
                                   "--listen", f"127.0.0.1:{self.reserve_port()}")
        self.assertEqual(outcome.returncode, 1)
        self.assertRegex(outcome.stderr, f"{path.name} is damaged .*--restore")
        self.assertEqual(path.read_bytes(), damaged)

        path.write_bytes(sound)
        with closing(sqlite3.connect(path)) as database:
            database.execute("PRAGMA user_version = 99")
        saved = self.back_up(role)
        outcome = self.run_program(f"fabricscope-{role}", "--restore", saved, "--data-dir",
                                   str(self.directory / "restored" / path.name))
        self.assertRegex(outcome.stderr, f"{path.name} has schema version 99.*newer release")
        shutil.rmtree(saved)
        path.write_bytes(sound)

    def test_a_backup_is_no_setting(self):
        config = self.write("collector.yaml", "backup: elsewhere\n")
        for arguments, said in ((["--config", config], "unknown key 'backup'"),
                                (["--backup", "a", "--restore", "b"], "only one of --backup")):
            outcome = self.run_on_data("collector", *arguments)
            self.assertEqual(outcome.returncode, 2)
            self.assertIn(said, outcome.stderr)
