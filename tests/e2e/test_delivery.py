"""The agent's spool and its manners, against a collector that does as each test says."""

import os
import shutil
import threading
import time
from contextlib import suppress
from dataclasses import dataclass
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from queue import Empty, Queue

from fabriclab import Spec
from fabriclab.daemons import program

from . import faked_clock
from .metrics import by_label
from .poller import PollerTest
from .programs import Daemon
from .protobuf_wire import field, fields_of
from .secured import value_of


@dataclass(frozen=True)
class Batch:
    at: float
    has_trouble: bool
    keys: list  # epoch and sequence
    ends: list  # on this machine's clock, as a collector would correct them


class Handler(BaseHTTPRequestHandler):
    protocol_version = "HTTP/1.1"

    def do_GET(self):
        self.reply(200)

    def do_POST(self):
        body = fields_of(self.rfile.read(int(self.headers["Content-Length"])))
        if self.path == "/v1/plan":
            return self.plan(body)
        if not self.path.startswith("/v1/reports"):
            return self.reply(200)
        reports = [fields_of(it) for it in body[2]]
        batch = Batch(time.monotonic(), self.path.endswith("?trouble=1"),
                      [(it[2][0], it[3][0]) for it in reports],
                      [time.time() + (it[6][0] - body[1][0]) / 1e6 for it in reports])
        status, headers = self.server.judge(batch)
        (self.server.taken if status == 200 else self.server.refused).append(batch)
        self.reply(status, headers=headers)

    def plan(self, request):
        with suppress(Empty):
            self.server.version = self.server.news.get(timeout=0.2 if 2 in request else 0)
        plan = [field(1, self.server.version), field(2, 1), field(6, 128), field(7, 500_000),
                field(9, field(2, "0123456789abcdef")), field(1000, "of a later release")]
        is_held = request.get(2) == [self.server.version]
        self.reply(200, b"" if is_held else field(1, b"".join(plan)))

    def reply(self, status, body=b"", headers=()):
        self.send_response(status)
        for name, value in [("Content-Type", "application/x-protobuf"),
                            ("Content-Length", len(body)), *headers]:
            self.send_header(name, value)
        self.end_headers()
        self.wfile.write(body)

    def log_message(self, *arguments):
        pass


class Collector(ThreadingHTTPServer):
    def __init__(self):
        super().__init__(("127.0.0.1", 0), Handler)
        self.version, self.news = 1, Queue()
        self.taken, self.refused = [], []
        self.answer(200)

    def answer(self, status, headers=()):
        self.judge = lambda batch: (status, headers)

    def keys(self):
        return [key for batch in self.taken for key in batch.keys]

    def handle_error(self, request, client_address):
        """Agents are killed in the middle of requests."""


class Delivery(PollerTest):
    def setUp(self):
        super().setUp()
        self.collector = self.enterContext(Collector())
        threading.Thread(target=self.collector.serve_forever, daemon=True).start()
        self.addCleanup(self.collector.shutdown)
        self.spool = self.directory / "agent/spool"

    def start_agent(self, launcher=(), **config):
        port = self.reserve_port()
        self.agent = Daemon(self.spawn("agent", [
            *launcher, program(Spec(), "fabricscope-agent"), "--listen", f"127.0.0.1:{port}",
            *self.required_flags("agent", f"http://127.0.0.1:{self.collector.server_port}"),
            *self.agent_flags("agent", [], **config)]), port)
        self.eventually("a plan", lambda: self.agent.request("GET", "/readyz")[0] == 200)

    def kill_agent(self):
        self.agent.process.kill()
        self.agent.process.wait()

    def scrape(self):
        return self.agent.request("GET", "/metrics")[1]

    def cut_reports(self, count):
        """Each new plan ends a report."""
        for _ in range(count):
            version = self.collector.version + 1
            self.collector.news.put(version)
            self.eventually("the plan", lambda: f"plan {version}:" in self.log_of("agent"))

    def await_files(self, count):
        self.eventually("the spool", lambda: len(list(self.spool.glob("*.report"))) >= count)
        return sorted(self.spool.glob("*.report"))

    def await_sequences(self, *wanted):
        self.eventually(f"reports {wanted}",
                        lambda: {it for _, it in self.collector.keys()} >= set(wanted))

    def test_a_refused_report_costs_no_other(self):
        self.collector.answer(500)
        self.start_agent()
        self.cut_reports(7)
        self.await_files(7)
        self.collector.judge = lambda it: (400 if any(n == 4 for _, n in it.keys) else 200, ())
        self.await_sequences(7)
        self.assertEqual([it for _, it in self.collector.keys()][:6], [1, 2, 3, 5, 6, 7])
        self.assertEqual(value_of(self.scrape(), "agent_reports_refused_total"), 1)
        self.assertIn("dropping 1 report that the collector refuses", self.log_of("agent"))

    def test_healthy_reports_wait_as_long_as_they_are_told_and_trouble_does_not(self):
        self.start_agent()
        self.cut_reports(1)
        self.await_sequences(1)
        self.collector.answer(503, [("Retry-After", 2)])
        self.cut_reports(1)
        self.eventually("a second try", lambda: len(self.collector.refused) >= 2)
        first, second = self.collector.refused[:2]
        self.assertGreaterEqual(second.at - first.at, 2)
        self.assertFalse(first.has_trouble)

        busy = 503, [("Retry-After", 20)]
        self.collector.judge = lambda it: (200, ()) if it.has_trouble else busy
        tries = len(self.collector.refused)
        self.eventually("another try", lambda: len(self.collector.refused) > tries)
        self.agent.process.terminate()
        self.await_sequences(2, 3)

    def test_reports_keep_their_times_through_a_kill_and_a_jump_and_damage_is_not_sent(self):
        self.collector.answer(500)
        self.start_agent()
        began = time.time()
        self.cut_reports(3)
        files = self.await_files(3)
        self.kill_agent()
        ended = time.time()
        for path in (files[1], self.directory / "agent/agent.state"):
            content = path.read_bytes()
            path.write_bytes(content[:-1] + bytes([content[-1] ^ 1]))

        self.collector.answer(200)
        self.start_agent(faked_clock.launcher(
            self.write("offset", faked_clock.offset(-30 * faked_clock.DAY_S))))
        self.await_sequences(1, 3)
        [(epoch, _), after], ends = self.collector.keys()[:2], self.collector.taken[0].ends
        self.assertEqual(after, (epoch, 3))
        self.assertTrue(all(began - 1 < it < ended + 2 for it in ends[:2]), (began, ends, ended))
        self.assertEqual(by_label(self.scrape(), "fabricscope_agent_damaged_files_total", "file"),
                         {"spool": 1, "state": 1})
        for text in ("does not match its checksum", "agent.state is damaged"):
            self.assertIn(text, self.log_of("agent"))
        self.cut_reports(1)
        self.eventually("a later epoch", lambda: self.collector.keys()[-1][0] > epoch)

    def test_a_full_spool_keeps_to_its_limit_and_keeps_trouble(self):
        # A plan is logged before its report is spooled, so only a batch shows that all are there.
        self.collector.judge = lambda it: (200 if it.keys[-1][1] >= 14 else 500, ())
        self.start_agent(spool_reports=10)
        self.cut_reports(14)
        self.await_sequences(14)
        self.assertLessEqual(len(self.collector.taken[0].keys), 10)
        self.assertEqual([it for _, it in self.collector.keys()][:5], [1, 2, 3, 4, 6])
        shed = by_label(self.scrape(), "fabricscope_agent_reports_shed_total", "worth")
        self.assertGreaterEqual(shed["healthy"], 4)
        self.assertIn("the spool is full", self.log_of("agent"))

    def test_a_blocked_read_of_sysfs_holds_up_no_report(self):
        port = self.directory / "no-nics/class/infiniband/mlx5_0/ports/1"
        port.mkdir(parents=True)
        os.mkfifo(port / "state")
        self.start_agent()
        self.cut_reports(1)
        self.await_sequences(1)
        self.assertEqual(value_of(self.scrape(), "agent_nic_scan_stuck"), 1)
        with open(port / "state", "w"):
            (port / "state").unlink()
        self.await_log("agent", self.agent.process, "NICs can be read again")

    def test_a_poller_without_the_snmp_module_says_what_to_install(self):
        alone = self.directory / "bin/fabricscope-agent"
        alone.parent.mkdir()
        shutil.copy(program(Spec(), "fabricscope-agent"), alone)
        switch = {"name": "leaf-0", "address": f"127.0.0.1:{self.reserve_port()}",
                  "profile": "snmp", "community_file": self.write("community", "public")}
        process = self.spawn("alone", [alone, "--once", *self.agent_flags("alone", [switch])])
        self.await_log("alone", process, "install fabricscope-snmp")
