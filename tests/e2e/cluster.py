"""Several collectors on one ClickHouse, on loopback."""

import http.client
import json
import subprocess
import threading
from collections import Counter
from collections.abc import Sequence
from contextlib import suppress
from pathlib import Path
from typing import NoReturn

from fabriclab import Spec, Unavailable, clickhouse
from fabriclab.daemons import program
from fabriclab.lab import Json

from .poller import lacking
from .programs import Daemon, ProgramTest
from .secured import value_of

JSON = {"Content-Type": "application/json"}
Key = tuple[str, int]


def batch(agent: str, sequence: int) -> Json:
    return {"reports": [{"agent": agent, "epoch": 1, "sequence": sequence}]}


class Sender(threading.Thread):
    """Delivers reports in order as an agent does, and knows which were acknowledged.

    Every third goes again to the next collector, as if its acknowledgement had been lost.
    """

    def __init__(self, agent: str, collectors: Sequence[Daemon], first: int) -> None:
        super().__init__(daemon=True)
        self.agent, self.acknowledged = agent, 0
        self.ending = threading.Event()
        self._ports, self._at = [it.port for it in collectors], first

    def run(self) -> None:
        while not self.ending.wait(0.1):
            if self._post(self.acknowledged + 1):
                self.acknowledged += 1
                if self.acknowledged % 3 != 0:
                    continue
                self._at += 1
                self._post(self.acknowledged)
            else:
                self._at += 1

    def _post(self, sequence: int) -> bool:
        port = self._ports[self._at % len(self._ports)]
        connection = http.client.HTTPConnection("127.0.0.1", port, timeout=3)
        try:
            connection.request("POST", "/v1/reports", json.dumps(batch(self.agent, sequence)), JSON)
            return connection.getresponse().status == 200
        except (OSError, http.client.HTTPException):
            return False
        finally:
            connection.close()


class ClusterTest(ProgramTest):
    collectors: list[Daemon]

    def start_clickhouse(self, tls: tuple[Path, Path] | None = None) -> clickhouse.Server:
        try:
            return self.enterContext(clickhouse.running(tls))
        except Unavailable as error:
            lacking(str(error))

    def launch(self, role: str, name: str, *flags: str, port: int = 0) -> Daemon:
        port = port or self.reserve_port()
        with (self.directory / f"{name}.log").open("ab") as output:
            process = subprocess.Popen(
                [program(Spec(), f"fabricscope-{role}"), "--listen", f"127.0.0.1:{port}",
                 "--data-dir", str(self.directory / name), *flags],
                stdin=subprocess.DEVNULL, stdout=output, stderr=output)
        self.addCleanup(process.wait)
        self.addCleanup(process.kill)
        daemon = Daemon(process, port)
        self.eventually(f"{name} to answer", lambda: process.poll() is not None
                        or daemon.request("GET", "/healthz")[0] == 200)
        self.assertIsNone(process.poll(), self.logs())
        return daemon

    def launch_collector(self, at: int, port: int = 0) -> Daemon:
        return self.launch("collector", f"collector-{at}", "--config",
                           str(self.directory / "collector.yaml"), port=port)

    def start_collectors(self, count: int, **config: object) -> None:
        self.write("collector.yaml", json.dumps({"topology": self.topology, **config}))
        self.collectors = [self.launch_collector(at) for at in range(count)]

    def restart(self, collector: Daemon) -> None:
        at = self.collectors.index(collector)
        self.collectors[at] = self.launch_collector(at, collector.port)

    def kill(self, daemon: Daemon) -> None:
        daemon.process.kill()
        daemon.process.wait()

    def urls(self) -> str:
        return ",".join(f"127.0.0.1:{it.port}" for it in self.collectors)

    def logs(self) -> str:
        return "\n".join(f"{path.stem}: {line}" for path in sorted(self.directory.glob("*.log"))
                         for line in path.read_text().splitlines()[-12:])

    def fail(self, msg: object = None) -> NoReturn:
        super().fail(f"{msg}\n{self.logs()}")

    def scrape(self, daemon: Daemon) -> str:
        return daemon.request("GET", "/metrics")[1]

    def value(self, daemon: Daemon, metric: str) -> float:
        return value_of(self.scrape(daemon), metric)

    def get(self, daemon: Daemon, path: str) -> Json:
        status, body = daemon.request("GET", path)
        self.assertEqual(status, 200, body)
        return dict(json.loads(body))

    def owner(self, but: Daemon | None = None) -> Daemon:
        """Waits until the living are ready and exactly one of them owns the log."""
        asked = [it for it in self.collectors if it.process.poll() is None and it is not but]
        owners: list[Daemon] = []

        def look() -> bool:
            owners[:] = [it for it in asked if self.value(it, "collector_owner") == 1]
            return len(owners) == 1 and all(it.request("GET", "/readyz")[0] == 200 for it in asked)
        self.eventually("one owner", look, 60)
        return owners[0]

    def follower(self) -> Daemon:
        owner = self.owner()
        return next(it for it in self.collectors if it is not owner and it.process.poll() is None)

    def read_log(self) -> list[Json]:
        """From its beginning, up to where it ended when this began."""
        records: list[Json] = []
        head = None
        while head is None or len(records) < head:
            with suppress(ConnectionError):
                status, body = self.owner().request("GET", f"/v1/log?after={len(records)}")
                if status == 200:
                    read = json.loads(body)
                    self.assertFalse(read["has_gap"])
                    head = head or int(read["head"])
                    records += read["records"]
        self.assertEqual([int(it["cursor"]) for it in records], list(range(1, len(records) + 1)))
        return records


def keys_in(records: list[Json]) -> "Counter[Key]":
    reports = [it["report"]["report"] for it in records if "report" in it]
    return Counter((it["agent"], int(it["sequence"])) for it in reports)
