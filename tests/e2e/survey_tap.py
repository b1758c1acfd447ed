"""Stands between a poller and its collector, and keeps the surveys that pass."""

import threading
from contextlib import closing, suppress
from http.client import HTTPConnection
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from ipaddress import IPv6Address
from typing import Any

from .poller import Poller, PollerTest, Switch
from .programs import Daemon
from .protobuf_wire import fields_of


def _port(message: bytes) -> tuple[str, dict[str, Any]]:
    fields = fields_of(message)
    addresses = [IPv6Address(it) for it in fields.get(3, [])]
    port: dict[str, Any] = {"aliases": [it.decode() for it in fields.get(2, [])],
                            "addresses": [str(it.ipv4_mapped or it) for it in addresses]}
    for far in map(fields_of, fields.get(4, [])):
        port["switch" if 3 in far else "host"] = [it.decode() for it in far.get(1, [b""]) + far[2]]
    return fields[1][0].decode(), {key: value for key, value in port.items() if value}


class SurveyTap:
    """`surveys` has each switch's, oldest first, and each by port. A neighbour is under "switch"
    or "host", as its name and then its port's."""

    def __init__(self, test: PollerTest, *switches: Switch) -> None:
        self._test = test
        self.surveys: dict[str, list[dict[str, Any]]] = {it["name"]: [] for it in switches}
        collector = test.start_collector(switches)
        keep = self._keep

        class Relay(BaseHTTPRequestHandler):
            def do_GET(self) -> None:
                self.send_response_only(200)
                self.end_headers()

            def do_POST(self) -> None:
                body = self.rfile.read(int(self.headers["Content-Length"]))
                # A request for a plan is still waiting when the test ends.
                with suppress(OSError), closing(HTTPConnection("127.0.0.1", collector.port)) as on:
                    on.request("POST", self.path, body, dict(self.headers))
                    response = on.getresponse()
                    status, reply = response.status, response.read()
                    if self.path.startswith("/v1/reports") and status == 200:
                        keep(body)
                    self.send_response_only(status)
                    for header in response.getheaders():
                        self.send_header(*header)
                    self.end_headers()
                    self.wfile.write(reply)

        server = test.enterContext(ThreadingHTTPServer(("127.0.0.1", 0), Relay))
        threading.Thread(target=server.serve_forever, args=(0.05,)).start()
        test.addCleanup(server.shutdown)
        self.poller: Poller = test.start_poller(
            *switches, collector=Daemon(collector.process, server.server_port))

    def await_survey(self, switch: str, number: int = 1) -> dict[str, Any]:
        self._test.eventually(f"survey {number} of {switch}",
                              lambda: len(self.surveys[switch]) >= number)
        return self.surveys[switch][number - 1]

    def _keep(self, batch: bytes) -> None:
        """By the field numbers of ReportBatch, Report, CounterReport and Survey."""
        for report in fields_of(batch).get(2, []):
            for counters in fields_of(report).get(17, []):
                for survey in map(fields_of, fields_of(counters).get(6, [])):
                    self.surveys[survey[1][0].decode()].append(dict(map(_port, survey.get(4, []))))
