"""The daemons under load: killed at random, overloaded, flooded and kept waiting."""

import http.client
import json
import resource
import shutil
import signal
import socket
import tempfile
import time
import unittest
from pathlib import Path

from .loaded import CRASH_FLAGS, Load, Rig
from .metrics import by_label
from .programs import DAEMONS, Daemon, ProgramTest


class Crashes(unittest.TestCase):
    def test_kills_lose_no_report_and_the_audit_sees_a_store_that_does(self) -> None:
        directory = Path(self.enterContext(tempfile.TemporaryDirectory()))
        rig = self.enterContext(Rig(directory, Load(agents=16, generator_flags=CRASH_FLAGS)))
        rig.start()
        [collector] = rig.collectors
        collector.kill()
        shutil.copytree(directory / collector.name, directory / "earlier")
        collector.start()
        rig.kill_at_random(6, seed=1)
        rig.stop_load()
        found = rig.audit()
        self.assertGreater(found["acknowledged"], 100)
        self.assertEqual((found["lost"], found["twice"], found["altered"]), (0, 0, 0))

        collector.kill()
        shutil.rmtree(directory / collector.name)
        (directory / "earlier").rename(directory / collector.name)
        collector.start()
        self.assertGreater(rig.audit()["lost"], 0)


class Overload(ProgramTest):
    def test_healthy_reports_are_shed_first_and_their_agent_is_heard(self) -> None:
        collector = self.start("collector")
        self.sequence = 0
        self._post(collector, "/v1/plan?wait_ms=0", {"registration": {"agent": "gpu-01",
                                                                      "epoch": 1}})
        self.assertEqual(self._report(collector).status, 200)

        # It runs for a moment in every 0.6 s, as if it had a long queue.
        def crawl(path: str = "/v1/reports", **fields: object) -> http.client.HTTPResponse:
            collector.process.send_signal(signal.SIGSTOP)
            time.sleep(0.6)
            collector.process.send_signal(signal.SIGCONT)
            return self._report(collector, path, **fields)

        def is_shed_while_trouble_is_not() -> bool:
            healthy = crawl()
            if healthy.status == 200:
                return False
            self.assertEqual(healthy.status, 503)
            self.assertIn(int(healthy.headers["Retry-After"]), range(4, 11))
            self.assertEqual(crawl(troubles=[{"lost": [{"fate": "FATE_PROBE_LOST"}]}]).status, 200)
            self.assertEqual(crawl("/v1/reports?trouble=1").status, 200)
            return True

        deadline = time.monotonic() + 60
        while not is_shed_while_trouble_is_not():
            self.assertLess(time.monotonic(), deadline, "nothing was shed")
        self.eventually("it to catch up", lambda: self._report(collector).status == 200)
        shed = by_label(collector.request("GET", "/metrics")[1],
                        "fabricscope_collector_batches_shed_total", "reason")
        self.assertGreater(shed["healthy"], 0)
        records = json.loads(collector.request("GET", "/v1/log")[1])["records"]
        heard = [int(it["agent"]["last_heard_us"]) for it in records if "agent" in it]
        self.assertGreater(heard[-1] - heard[0], 3e6)

    def _report(self, collector: Daemon, path: str = "/v1/reports", **fields: object
                ) -> http.client.HTTPResponse:
        self.sequence += 1
        now = time.time_ns() // 1000
        report = {"agent": "gpu-01", "epoch": 1, "sequence": self.sequence, "start_us": now,
                  "end_us": now, **fields}
        return self._post(collector, path, {"sent_at_us": now, "reports": [report]})

    def _post(self, collector: Daemon, path: str, body: object) -> http.client.HTTPResponse:
        connection = http.client.HTTPConnection("127.0.0.1", collector.port, timeout=30)
        self.addCleanup(connection.close)
        connection.request("POST", path, json.dumps(body), {"Content-Type": "application/json"})
        return connection.getresponse()


class RudeClients(ProgramTest):
    def test_each_daemon_refuses_them_and_serves_the_rest(self) -> None:
        daemons = {role: self.start(role) for role in DAEMONS}
        slow = {role: self._dial(it, "127.0.0.2", b"GET /met") for role, it in daemons.items()}
        for role, daemon in daemons.items():
            with self.subTest(role):
                # That leaves 128 for connections, and half of those for one client.
                resource.prlimit(daemon.process.pid, resource.RLIMIT_NOFILE, (256, 256))
                replies = [self._dial(daemon, "127.0.0.3", b"GET /healthz HTTP/1.1\r\n\r\n")
                           .recv(1024) for _ in range(70)]
                self.assertRegex(replies[60], rb"^HTTP/1\.1 200 ")
                self.assertRegex(replies[-1], rb"(?s)^HTTP/1\.1 429 .*more connections")
                huge = b"GET /metrics HTTP/1.1\r\nContent-Length: 9000000\r\n\r\n"
                self.assertRegex(self._dial(daemon, "127.0.0.4", huge).recv(1024),
                                 rb"(?s)^HTTP/1\.1 413 .*larger than 8388608 bytes")
        for role, daemon in daemons.items():
            with self.subTest(role):
                self.assertRegex(slow[role].recv(1024), rb"(?s)^HTTP/1\.1 408 .*within 10 s")
                rejected = by_label(daemon.request("GET", "/metrics")[1],
                                    "fabricscope_http_rejected_total", "reason")
                self.assertGreater(rejected["flooding"], 0)
                self.assertEqual((rejected["slow"], rejected["oversized"]), (1, 1))

    def _dial(self, daemon: Daemon, source: str, words: bytes) -> socket.socket:
        connection = self.enterContext(socket.create_connection(
            ("127.0.0.1", daemon.port), timeout=30, source_address=(source, 0)))
        connection.sendall(words)
        return connection
