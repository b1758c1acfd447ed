"""What the daemons serve, what they refuse, and how they stop."""

import json
import socket

from .metrics import by_label
from .programs import DAEMONS, Daemon, ProgramTest

_PROTOBUF = {"Content-Type": "application/x-protobuf"}


class Health(ProgramTest):
    def test_daemons_become_ready_serve_metrics_and_stop_cleanly(self) -> None:
        collector = self.start("collector")
        daemons = {role: self.start(role, collector_url=collector.url) for role in DAEMONS[1:]}
        for role, daemon in (daemons | {"collector": collector}).items():
            with self.subTest(role):
                self.eventually("readiness", lambda: daemon.request("GET", "/readyz")[0] == 200)
                status, scrape = daemon.request("GET", "/metrics")
                self.assertEqual(status, 200)
                samples = [line for line in scrape.splitlines() if not line.startswith("#")]
                self.assertTrue(samples)
                for sample in samples:
                    self.assertRegex(sample, r"^fabricscope_\w+(\{.*\})? \S+$")
                daemon.process.terminate()
                self.assertEqual(daemon.process.wait(10), 0)

    def test_without_a_collector_they_are_alive_but_not_ready(self) -> None:
        for role in DAEMONS[1:]:
            with self.subTest(role):
                daemon = self.start(role)
                status, body = daemon.request("GET", "/readyz")
                self.assertEqual(status, 503)
                self.assertTrue(json.loads(body)["error"])
                daemon.process.terminate()
                self.assertEqual(daemon.process.wait(10), 0)


class BadRequests(ProgramTest):
    def test_malformed_body_is_counted_and_dropped(self) -> None:
        collector = self.start("collector")
        status, body = collector.request("POST", "/v1/reports", b"\xff" * 64, _PROTOBUF)
        self.assertEqual(status, 400)
        self.assertTrue(json.loads(body)["error"])
        self._assert_rejected(collector, malformed=1)

    def test_a_probe_request_must_fit_the_collectors_topology(self) -> None:
        collector = self.start("collector")
        status, body = collector.request("GET", f"/v1/log?since={2 ** 62}")
        self.assertEqual(status, 200)
        version = json.loads(body)["records"][0]["topology"]["version"]
        self.assertEqual(collector.request("GET", "/v1/log?since=yesterday")[0], 400)
        cases: list[tuple[dict[str, object], int, str]] = [
            ({"topology_version": "1"}, 409, version),
            ({"widen": [4]}, 400, "no link 4"),
            ({"meshes": [{"nics": [1], "seconds": 5}]}, 400, "not a NIC"),
            ({"bursts": [{"flow": "7", "probes": 1}], "widen": [0]}, 200, "")]
        for fields, expected, cause in cases:
            request = json.dumps({"topology_version": version} | fields).encode()
            status, body = collector.request("POST", "/v1/probes", request,
                                             {"Content-Type": "application/json"})
            self.assertEqual(status, expected, body)
            self.assertIn(cause, body)

    def test_malformed_http_is_counted_and_dropped(self) -> None:
        collector = self.start("collector")
        with socket.create_connection(("127.0.0.1", collector.port), timeout=10) as connection:
            connection.sendall(b"\x00\x01 not http\r\n\r\n")
            self.assertRegex(connection.recv(1024), rb"^HTTP/1\.1 400 ")
        self._assert_rejected(collector, malformed=1)

    def test_oversized_body_is_counted_and_dropped(self) -> None:
        collector = self.start("collector")
        status, body = collector.request("POST", "/v1/reports", bytes(16 << 20), _PROTOBUF)
        self.assertEqual(status, 413)
        self.assertTrue(json.loads(body)["error"])
        self._assert_rejected(collector, oversized=1)

    def test_missing_or_wrong_token_is_counted_and_dropped(self) -> None:
        token = "a-token-for-this-test"
        config = json.dumps({"token_file": self.write("token", token + "\n")})
        collector = self.start("collector", "--config", self.write("collector.yaml", config))
        credentials = {"Authorization": f"Bearer {token}"}
        cases: list[tuple[dict[str, str], int]] = [
            ({}, 401), ({"Authorization": f"Bearer {token[::-1]}"}, 401), (credentials, 400)]
        for headers, expected in cases:
            status, _ = collector.request("POST", "/v1/reports", b"\xff", _PROTOBUF | headers)
            self.assertEqual(status, expected, headers)
        self._assert_rejected(collector, credentials, unauthorized=2, malformed=1)

    def _assert_rejected(self, daemon: Daemon, headers: dict[str, str] | None = None,
                         **expected: int) -> None:
        _, scrape = daemon.request("GET", "/metrics", headers=headers)
        self.assertEqual(by_label(scrape, "fabricscope_http_rejected_total", "reason"),
                         {"flooding": 0, "malformed": 0, "oversized": 0, "slow": 0,
                          "unauthorized": 0} | expected)
