"""Asking the analyzer about jobs, now and afterwards."""

import json
import sys
from typing import Any

from .programs import ProgramTest

# Kubernetes jobs have a slash, and an id may be a subcommand's name.
_JOB = "team a/status"
_SQUEUE = """
import sys
print(sys.argv[-1].removeprefix("--format=").translate(str.maketrans({
    "%": "", "A": "123", "i": "120_3", "T": "RUNNING", "S": "1", "N": "gpu-01"})))
"""


class JobQueries(ProgramTest):
    def setUp(self) -> None:
        super().setUp()
        self.collector = self.start("collector")
        self.analyzer = self.start("analyzer", collector_url=self.collector.url)

    def declare(self, **fields: Any) -> None:
        status, text = self.collector.request("POST", "/v1/jobs", json.dumps(fields).encode(),
                                              {"Content-Type": "application/json"})
        self.assertEqual(status, 200, text)

    def ask(self, *arguments: str) -> Any:
        done = self.run_program("fabricscope", *arguments, "--json",
                                "--analyzer", self.analyzer.url)
        self.assertEqual(done.returncode, 0, done.stderr)
        return json.loads(done.stdout)

    def test_a_job_is_listed_while_it_runs_and_is_remembered_over_a_restart(self) -> None:
        self.declare(id=_JOB, hosts=["gpu-[01-02]"])
        self.declare(id="status", hosts=["gpu-01"])
        self.eventually("both jobs", lambda: len(self.ask("jobs")["jobs"]) == 2)
        self.assertEqual(self.ask("job", "status")["hosts"], ["gpu-01"])
        running = self.ask("job", _JOB)
        # No agent runs, so there is no evidence from the fabric.
        self.assertEqual((running["hosts"], running["verdict"], running["network"],
                          running["slowdown"], running["incidents"]),
                         (["gpu-01", "gpu-02"], "inconclusive", "unknown", None, []))
        self.eventually("its entry", lambda: self.analyzer.request(
            "GET", "/v1/jobs/status?at=now")[0] == 200)

        self.declare(id=_JOB, ended=True)
        self.eventually("its end", lambda: len(self.ask("jobs")["jobs"]) == 1)
        self.analyzer.process.terminate()
        self.analyzer.process.wait()
        self.analyzer = self.start("analyzer", collector_url=self.dead_url)
        self.assertEqual(self.ask("job", _JOB, "--at", "now")["hosts"], ["gpu-01", "gpu-02"])
        self.assertIn("had not started", self.ask("job", _JOB, "--at", "1h")["summary"])

    def test_wrong_questions_are_refused_with_the_cause(self) -> None:
        for arguments, cause in ((["job", "4711"], "there is no job '4711'"),
                                 (["job", "4711", "--at", "teatime"], "'teatime' is not a time"),
                                 (["job"], "ID")):
            done = self.run_program("fabricscope", *arguments, "--analyzer", self.analyzer.url)
            self.assertEqual(done.returncode, 2, done.stderr)
            self.assertIn(cause, done.stderr)
        self.assertEqual(self.analyzer.request("GET", "/v1/jobs/4711?at=teatime")[0], 400)


class JobAliases(ProgramTest):
    def test_an_arrays_task_is_found_by_its_own_number(self) -> None:
        config = self.write("slurm.yaml", json.dumps(
            {"jobs": {"slurm": {"command": [sys.executable, "-c", _SQUEUE]}}}))
        collector = self.start("collector", "--config", config)
        analyzer = self.start("analyzer", collector_url=collector.url)
        self.eventually("the job", lambda: "120_3" in analyzer.request("GET", "/v1/jobs")[1])
        self.assertEqual(json.loads(analyzer.request("GET", "/v1/jobs/123")[1])["id"], "120_3")
