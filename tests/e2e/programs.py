"""Running the built programs on loopback, without a lab."""

import http.client
import os
import socket
import subprocess
import tempfile
import time
import unittest
from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path

from fabriclab import Spec
from fabriclab.daemons import program

DAEMONS = ("collector", "analyzer", "agent")
# Its hosts' ports exist on no machine, so an agent that is given it probes nothing.
TOPOLOGY = """\
version: 1
devices:
  - {name: gpu-01, role: host}
  - {name: gpu-02, role: host}
  - {name: leaf-0, role: switch}
links:
  - a: {device: gpu-01, port: absent0}
    b: {device: leaf-0, port: swp1}
  - a: {device: gpu-02, port: absent0}
    b: {device: leaf-0, port: swp2}
"""


@dataclass(frozen=True)
class Daemon:
    process: "subprocess.Popen[bytes]"
    port: int

    @property
    def url(self) -> str:
        return f"http://127.0.0.1:{self.port}"

    def request(self, method: str, path: str, body: bytes | None = None,
                headers: dict[str, str] | None = None) -> tuple[int, str]:
        connection = http.client.HTTPConnection("127.0.0.1", self.port, timeout=10)
        try:
            connection.request(method, path, body, headers or {})
            response = connection.getresponse()
            return response.status, response.read().decode(errors="replace")
        finally:
            connection.close()


class ProgramTest(unittest.TestCase):
    def setUp(self) -> None:
        self.directory = Path(self.enterContext(tempfile.TemporaryDirectory()))
        self.topology = self.write("topology.yaml", TOPOLOGY)
        # The programs' default URLs might lead to a real installation.
        self.dead_url = f"http://127.0.0.1:{self.reserve_port()}"

    def write(self, name: str, text: str) -> str:
        path = self.directory / name
        path.write_text(text)
        return str(path)

    def reserve_port(self) -> int:
        """A port that refuses connections until a daemon, with SO_REUSEADDR, listens on it."""
        holder = self.enterContext(socket.socket())
        holder.setsockopt(socket.SOL_SOCKET, socket.SO_REUSEADDR, 1)
        holder.bind(("127.0.0.1", 0))
        return int(holder.getsockname()[1])

    def run_program(self, name: str, *arguments: str) -> "subprocess.CompletedProcess[str]":
        return subprocess.run([program(Spec(), name), *arguments], capture_output=True, text=True,
                              timeout=30, env={**os.environ, "FABRICSCOPE_ANALYZER": self.dead_url})

    def required_flags(self, role: str, collector_url: str | None = None) -> list[str]:
        flags = ["--data-dir", str(self.directory / role)]
        if role == "collector":
            return [*flags, "--topology", self.topology]
        flags += ["--collector", collector_url or self.dead_url]
        return [*flags, "--name", "gpu-01"] if role == "agent" else flags

    def start(self, role: str, *arguments: str, collector_url: str | None = None,
              port: int | None = None) -> Daemon:
        port = port or self.reserve_port()
        log = self.directory / f"{role}.log"
        with log.open("ab") as output:
            process = subprocess.Popen(
                [program(Spec(), f"fabricscope-{role}"), "--listen", f"127.0.0.1:{port}",
                 *self.required_flags(role, collector_url), *arguments],
                stdin=subprocess.DEVNULL, stdout=output, stderr=output)
        self.addCleanup(process.wait)
        self.addCleanup(process.kill)
        daemon = Daemon(process, port)
        self.eventually(f"the {role} to answer", lambda: process.poll() is not None
                        or daemon.request("GET", "/healthz")[0] == 200)
        self.assertIsNone(process.poll(), log.read_text())
        return daemon

    def eventually(self, what: str, look: Callable[[], bool], within_s: float = 20) -> None:
        deadline = time.monotonic() + within_s
        while time.monotonic() < deadline:
            with suppress(ConnectionError):
                if look():
                    return
            time.sleep(0.05)
        self.fail(f"waited in vain for {what}")
