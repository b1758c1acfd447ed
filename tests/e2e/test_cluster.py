"""Several collectors on ClickHouse, and two analyzers, while each of them fails."""

import json
import shutil
import signal
import threading
import time
from concurrent.futures import ThreadPoolExecutor, wait
from contextlib import closing
from http.client import HTTPConnection
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from typing import Any

from fabriclab import clickhouse

from .cluster import JSON, ClusterTest, Sender, batch, keys_in
from .programs import Daemon
from .secured import SecuredTest

# Longer than the analyzer waits to call an agent silent.
SILENCE_S = 40


class Fleet(ClusterTest):
    def start_fleet(self, collectors: int) -> None:
        self.server = self.start_clickhouse()
        self.start_collectors(collectors, clickhouse={"url": self.server.url})
        config = self.write("analyzer.yaml", json.dumps({"collector": self.urls().split(",")}))
        self.analyzer = self.launch("analyzer", "analyzer", "--config", config)
        self.agents = [self.launch("agent", name, "--name", name, "--collector", self.urls())
                       for name in ("gpu-01", "gpu-02")]
        self.expect_watching()

    def status(self) -> dict[str, Any]:
        return self.get(self.analyzer, "/v1/status")

    def expect_watching(self) -> None:
        self.eventually("the analyzer to hear both agents",
                        lambda: self.analyzer.request("GET", "/readyz")[0] == 200
                        and self.status()["hosts_reporting"] == 2, 90)

    def expect_warning(self, text: str) -> None:
        self.eventually(text, lambda: text in " ".join(self.status()["warnings"]), 60)

    def expect_nothing_lost_and_nobody_accused(self) -> None:
        self.expect_watching()
        for agent in self.agents:
            self.eventually("an empty spool",
                            lambda: self.value(agent, "agent_spooled_reports") == 0, 60)
        keys = keys_in(self.read_log())
        self.assertEqual([key for key, count in keys.items() if count > 1], [])
        for name in ("gpu-01", "gpu-02"):
            sequences = sorted(sequence for agent, sequence in keys if agent == name)
            self.assertGreater(len(sequences), 1)
            self.assertEqual(sequences, list(range(1, len(sequences) + 1)))
        incidents = self.get(self.analyzer, "/v1/incidents?state=all")["incidents"]
        self.assertEqual([it["summary"] for it in incidents if it["kind"] == "agent_silent"], [])


class CollectorsDie(Fleet):
    def test_no_acknowledged_report_is_lost_or_read_twice(self) -> None:
        self.start_fleet(3)
        senders = [Sender(f"sender-{at}", self.collectors, at) for at in range(6)]
        for sender in senders:
            sender.start()
            self.addCleanup(sender.ending.set)

        def expect_progress() -> None:
            wanted = [it.acknowledged + 3 for it in senders]
            self.eventually("acknowledgements", lambda: all(
                it.acknowledged >= count for it, count in zip(senders, wanted)), 60)

        expect_progress()
        follower = self.follower()
        self.assertEqual(follower.request("GET", "/v1/log")[0], 421)
        self.kill(follower)
        expect_progress()
        self.expect_warning(f":{follower.port} last wrote to ClickHouse")
        self.restart(follower)

        early = self.read_log()
        owner = self.owner()
        self.kill(owner)
        expect_progress()
        self.owner()
        self.expect_watching()
        self.restart(owner)

        frozen = self.owner()
        frozen.process.send_signal(signal.SIGSTOP)
        self.owner(but=frozen)
        expect_progress()
        frozen.process.send_signal(signal.SIGCONT)
        self.eventually("it to stand down", lambda: "starting over as a follower" in self.logs())
        expect_progress()

        for sender in senders:
            sender.ending.set()
            sender.join()
        wanted = {(it.agent, at + 1) for it in senders for at in range(it.acknowledged)}
        self.eventually("all that was acknowledged",
                        lambda: wanted <= set(keys_in(self.read_log())))
        self.assertEqual(self.read_log()[:len(early)], early)
        listed = self.run_program("fabricscope", "topology", "history", "--collector", self.urls())
        self.assertEqual(listed.returncode, 0, listed.stderr)
        self.assertNotIn("not the one read so far", (self.directory / "analyzer.log").read_text())
        self.expect_nothing_lost_and_nobody_accused()


class ClickHouseFails(Fleet):
    def test_agents_spool_and_nobody_is_accused(self) -> None:
        self.start_fleet(2)
        self.server.process.send_signal(signal.SIGSTOP)
        began = time.monotonic()
        for collector in self.collectors:
            status, body = collector.request("POST", "/v1/reports",
                                             json.dumps(batch("sender", 1)).encode(), JSON)
            self.assertEqual(status, 503)
            self.assertIn(f"ClickHouse at {self.server.url} gave no answer", body)
            self.eventually("the metric",
                            lambda: self.value(collector, "collector_clickhouse_up") == 0)
            self.assertEqual(collector.request("GET", "/readyz")[0], 503)
        self.server.kill()
        self.expect_warning(f"ClickHouse at {self.server.url}")
        time.sleep(max(0, began + SILENCE_S - time.monotonic()))
        self.assertEqual(self.status()["verdict"], "unknown")
        self.assertGreater(self.value(self.agents[0], "agent_spooled_reports"), 1)
        self.server.start()
        self.owner()
        self.expect_nothing_lost_and_nobody_accused()


class Overloaded(ClusterTest):
    def test_an_agent_that_is_turned_away_tries_elsewhere_and_counts_as_heard(self) -> None:
        server = self.start_clickhouse()
        self.start_collectors(1, clickhouse={"url": server.url})
        owner = self.owner()
        registration = {"registration": {"agent": "gpu-01", "epoch": 1}}
        owner.request("POST", "/v1/plan", json.dumps(registration).encode(), JSON)

        def post(agent: str, padding: int = 0) -> tuple[int, str | None]:
            body = batch(agent, 1)
            body["reports"][0]["nics"] = [{"send_error": "x" * padding}]
            with closing(HTTPConnection("127.0.0.1", owner.port, timeout=60)) as connection:
                connection.request("POST", "/v1/reports", json.dumps(body), JSON)
                response = connection.getresponse()
                return response.status, response.getheader("Retry-After")

        def heard() -> int:
            return sum("agent" in it for it in self.read_log())

        def overload() -> bool:
            """Reports pile up behind an insert, for less time than it takes to give that up."""
            self.owner()
            server.process.send_signal(signal.SIGSTOP)
            with ThreadPoolExecutor(5) as pool:
                pool.submit(post, "first")
                time.sleep(0.6)
                for at in range(3):
                    pool.submit(post, f"large-{at}", 6 << 20)
                time.sleep(2)
                healthy = pool.submit(post, "gpu-01")
                wait([healthy], 1)
                server.process.send_signal(signal.SIGCONT)
            if self.value(owner, "collector_inbox_shed_total") == 0:
                return False
            self.assertEqual(healthy.result(), (503, None))
            return True

        before = heard()
        self.eventually("an overload", overload, 90)
        self.eventually("its sign of life", lambda: heard() > before, 60)
        self.assertEqual(self.value(owner, "collector_inbox_damaged_total"), 0)


class Secured(ClusterTest, SecuredTest):
    def scrape(self, daemon: Daemon) -> str:
        return self.call(daemon, "GET", "/metrics", self.reader)[1]

    def test_orders_hold_at_every_collector_and_outlast_their_owner(self) -> None:
        self.start_collectors(1, credentials_dir=str(self.folder))
        self.collector = self.collectors[0]
        early = self.enrol("gpu-02", "early")
        self.call(self.collector, "POST", "/v1/agents/revoke", self.admin, {"hosts": ["gpu-02"]})
        self.stop(self.collector)

        server = self.start_clickhouse((self.folder / "server.crt", self.folder / "server.key"))
        self.write("password", "wrong\n")
        settings = {"url": server.url, "user": clickhouse.USER, "password_file": "password"}
        for more, words in (({}, "certificate"), ({"ca_file": "credentials/ca.crt"}, "password")):
            self.start_collectors(1, credentials_dir=str(self.folder), clickhouse=settings | more)
            self.eventually(words, lambda: words in self.collectors[0].request("GET", "/readyz")[1])
            if not more:
                self.stop(self.collectors[0])
        self.write("password", clickhouse.PASSWORD + "\r\n")
        self.collector = self.owner()
        self.collectors.append(self.launch_collector(1))
        follower = self.follower()

        def report(name: str, shown: Any) -> int:
            return self.call(follower, "POST", "/v1/reports", shown, batch(name, 1))[0]

        host = self.enrol("gpu-01", "host")
        self.assertEqual([report("gpu-01", host), report("gpu-02", host), report("gpu-02", early),
                          report("gpu-01", self.admin)], [200, 403, 403, 401])
        for path, body in (("/v1/probes/pause", {"hosts": ["gpu-02"], "reason": "it's \\ hot"}),
                           ("/v1/agents/revoke", {"hosts": ["gpu-01"]})):
            self.assertEqual(self.call(follower, "POST", path, self.admin, body)[0], 421)
            self.assertEqual(self.call(self.collector, "POST", path, self.admin, body)[0], 200)
        self.kill(self.collector)
        self.eventually("the revocation", lambda: report("gpu-01", host) == 403)
        self.collector = self.owner()
        self.assertEqual(self.register("gpu-01", host)[0], 403)
        probing = json.loads(self.call(follower, "GET", "/v1/probes", self.reader)[1])
        self.assertEqual([it["reason"] for it in probing["pauses"]], ["it's \\ hot"])
        self.assertNotIn(clickhouse.PASSWORD, self.logs())


class Settings(ClusterTest):
    def test_mistakes_are_named(self) -> None:
        url = self.dead_url
        for section, words in (({"url": "clickhouse:8123"}, "https://HOST:8443"),
                               ({"url": "https://me:secret@127.0.0.1"}, "password_file"),
                               ({"url": url, "database": "a`; DROP"}, "letters, digits"),
                               ({"url": url, "password_file": "absent"}, "absent"),
                               ({"url": url, "ca_file": "topology.yaml"}, "https://")):
            config = self.write("bad.yaml", json.dumps({"clickhouse": section}))
            done = self.run_program("fabricscope-collector", "--config", config, "--check-config")
            self.assertEqual(done.returncode, 2, section)
            self.assertIn(words, done.stderr)
            self.assertNotIn("secret", done.stderr)
        for urls, words in ((f"{url},{url}", "twice"), (f"{url},https://127.0.0.1:1", "alike"),
                            (f"{url},", "not a URL")):
            done = self.run_program("fabricscope-analyzer", "--collector", urls, "--check-config")
            self.assertEqual(done.returncode, 2, urls)
            self.assertIn(words, done.stderr)


class Alertmanager(BaseHTTPRequestHandler):
    senders: set[str]

    def do_POST(self) -> None:
        alerts = json.loads(self.rfile.read(int(self.headers["Content-Length"])))
        self.senders.update(it["labels"]["sender"] for it in alerts)
        self.send_response(200)
        self.end_headers()

    def log_message(self, format: str, *args: Any) -> None:
        pass


class TwoAnalyzers(ClusterTest):
    """On one collector with SQLite. An agent that dies gives them their incident."""

    def start_analyzer(self, name: str, port: int = 0) -> Daemon:
        def noting(word: str) -> list[str]:
            return ["sh", "-c", f'echo {name} {word} >>"$0"', str(self.calls)]
        hook = {"name": "drain", "kinds": ["agent_silent"], "effect": "drain", "for_seconds": 0,
                "command": noting("apply"), "undo_command": noting("undo")}
        config = self.write(f"{name}.yaml", json.dumps({
            "collector": self.urls(), "recovery": {"mode": "live", "hooks": [hook]},
            "alertmanager": {"urls": [self.alertmanager], "severities": ["page", "ticket"],
                             "labels": {"sender": name}}}))
        return self.launch("analyzer", name, "--config", config, port=port)

    def expect_warning(self, analyzer: Daemon, text: str) -> None:
        self.eventually(
            text, lambda: text in " ".join(self.get(analyzer, "/v1/status")["warnings"]), 90)

    def expect_calls(self, *calls: str) -> None:
        self.eventually(calls[-1], lambda: calls[-1] in self.calls.read_text(), 90)
        self.assertEqual(self.calls.read_text().splitlines(), list(calls))

    def test_one_acts_and_the_other_takes_over_with_its_hooks_paused(self) -> None:
        senders: set[str] = set()
        server = self.enterContext(ThreadingHTTPServer(
            ("127.0.0.1", 0), type("Own", (Alertmanager,), {"senders": senders})))
        threading.Thread(target=server.serve_forever, daemon=True).start()
        self.addCleanup(server.shutdown)
        self.alertmanager = f"http://127.0.0.1:{server.server_port}"
        self.calls = self.directory / "calls"
        self.calls.touch()
        self.start_collectors(1)
        first = self.start_analyzer("first")
        self.eventually("it to act", lambda: self.value(first, "analyzer_acting") == 1)
        self.kill(self.collectors[0])
        self.restart(self.collectors[0])
        # Even a copy of the first is another analyzer.
        (self.directory / "second").mkdir()
        shutil.copy(self.directory / "first" / "duty.state", self.directory / "second")
        second = self.start_analyzer("second")
        self.expect_warning(second, f":{first.port} has been the one that acts")
        agent = self.launch("agent", "agent", "--name", "gpu-01", "--collector", self.urls())
        self.eventually("the agent", lambda: self.get(second, "/v1/status")["hosts_reporting"] == 1)
        self.kill(agent)

        self.expect_calls("first apply")
        self.eventually("a refusal", lambda: any(
            "stands by" in it["reason"] for it in self.get(second, "/v1/actions")["actions"]))
        self.eventually("an alert", lambda: bool(senders))
        for path in ("/v1/recovery/pause", "/v1/check"):
            status, body = second.request("POST", path, b"{}", JSON)
            self.assertIn(status, (409, 503))
            self.assertIn("stands by", body)
        time.sleep(3)
        self.assertEqual(senders, {"first"})

        self.kill(first)
        self.expect_warning(second, "which when last heard had actions in force (gpu-01)")
        self.eventually("its alert", lambda: "second" in senders)
        self.assertIn(f':{second.port}"}} 1', self.scrape(self.collectors[0]))

        first = self.start_analyzer("first", first.port)
        self.expect_warning(first, "stands by")
        self.assertEqual([self.value(it, "analyzer_acting") for it in (first, second)], [0, 1])
        [action] = self.get(first, "/v1/actions")["actions"]
        self.assertEqual(first.request("POST", f"/v1/actions/{action['id']}/undo", b"{}", JSON)[0],
                         200)
        self.expect_calls("first apply", "first undo")
        self.assertEqual(second.request("POST", "/v1/recovery/resume", b"{}", JSON)[0], 200)
        self.expect_calls("first apply", "first undo", "second apply")
