"""An agent follows a job, and the collector logs what it says."""

import json
import subprocess
import sys
import threading
from http.server import BaseHTTPRequestHandler, HTTPServer
from pathlib import Path
from typing import Any
from unittest import mock

from .metrics import by_label
from .programs import Daemon, ProgramTest

_EXAMPLES = Path(__file__).parents[2] / "deploy/examples"
_LOOP = """
import os, sys, time
from step_timer import StepTimer
timer = StepTimer("47", 1, 2, sys.argv[1])
print(f"gpu-01:{os.getpid()}:1 [0] NCCL INFO Using network Socket", flush=True)
for number in range(int(sys.argv[2])):
    with timer.step(number), timer.communication():
        time.sleep(float(sys.argv[3]))
timer.close()
"""
_HANGING_LOOP = """
import sys, time, step_timer
step_timer.REMIND_SECONDS = 0.1
with step_timer.StepTimer("47", 1, 2, sys.argv[1]).step(0):
    pass
time.sleep(30)
"""


class _Exporter(BaseHTTPRequestHandler):
    def do_GET(self) -> None:
        self.send_response(200 if self.path == "/metrics" else 404)
        self.end_headers()
        self.wfile.write(b'DCGM_FI_DEV_CLOCKS_EVENT_REASONS{gpu="3",UUID="GPU-a"} 64\n')

    def log_message(self, *arguments: object) -> None:
        pass


def _job_reports(collector: Daemon) -> list[dict[str, Any]]:
    records = json.loads(collector.request("GET", "/v1/log?since=0")[1])["records"]
    return [record["job_report"]["report"] for record in records if "job_report" in record]


class FollowedJob(ProgramTest):
    def _train(self, url: str, steps: int, seconds: float) -> None:
        with (self.directory / "slurm-47.out").open("w") as log:
            subprocess.run([sys.executable, "-B", "-c", _LOOP, url, str(steps), str(seconds)],
                           cwd=_EXAMPLES, stdout=log, stderr=log, check=True, timeout=10)

    def test_steps_log_lines_and_gpus_reach_the_collector(self) -> None:
        exporter = self.enterContext(HTTPServer(("127.0.0.1", 0), _Exporter))
        threading.Thread(target=exporter.serve_forever, args=[0.05], daemon=True).start()
        self.addCleanup(exporter.shutdown)
        config = self.write("agent.yaml", json.dumps({
            "nccl_log_files": [f"{self.directory}/slurm-{{job}}.out"],
            "dcgm_exporter": f"http://127.0.0.1:{exporter.server_port}/metrics"}))
        collector = self.start("collector")
        agent = self.start("agent", "--config", config, collector_url=collector.url)
        for body, cause in [(b"{", "JSON"), (b'{"rnk": 1}', "rnk"),
                            (b'{"rank": 2, "ranks": 2}', "from 0 to 1")]:
            status, answer = agent.request("POST", "/v1/steps", body)
            self.assertEqual(status, 400)
            self.assertIn(cause, json.loads(answer)["error"])

        self._train(agent.url, 3, 0.01)
        self.eventually("the job's end and its log", lambda: all(
            word in json.dumps(_job_reports(collector)) for word in ("STATE_FINISHED", "Socket")))
        reports = _job_reports(collector)
        processes = [process for report in reports for process in report["processes"]]
        self.assertEqual({(it["job"], it["rank"]) for it in processes if it["timings"]},
                         {("47", 1)})
        durations = [int(duration) for process in processes for timings in process["timings"]
                     for duration in timings["durations_us"]]
        self.assertEqual(len(durations), 3)
        self.assertGreaterEqual(min(durations), 10_000)
        self.assertEqual(reports[0]["gpus"][0]["throttle_reasons"], ["hardware thermal slowdown"])
        scrape = agent.request("GET", "/metrics")[1]
        self.assertEqual(by_label(scrape, "fabricscope_agent_job_signals_total", "kind"),
                         {"step": 3, "operation": 0, "log_event": 1})

    def test_the_timer_carries_on_without_an_agent(self) -> None:
        self._train(self.dead_url, 2000, 0)
        log = (self.directory / "slurm-47.out").read_text()
        self.assertEqual(log.count("cannot report steps"), 1)

    def test_an_agent_that_starts_during_a_hang_learns_of_the_process(self) -> None:
        port = self.reserve_port()
        loop = self.enterContext(subprocess.Popen(
            [sys.executable, "-B", "-c", _HANGING_LOOP, f"http://127.0.0.1:{port}"],
            cwd=_EXAMPLES, stderr=subprocess.PIPE, text=True))
        self.addCleanup(loop.kill)
        assert loop.stderr
        self.assertIn("cannot report steps", loop.stderr.readline())
        with mock.patch.object(self, "reserve_port", return_value=port):
            agent = self.start("agent")
        self.eventually("the process", lambda: "fabricscope_agent_job_processes 1"
                        in agent.request("GET", "/metrics")[1])
