"""Each version of the tables in ClickHouse, as a collector of its time left them."""

import base64
import json
import os
import signal
from pathlib import Path
from typing import Any

from fabriclab import clickhouse

from .cluster import JSON, ClusterTest, batch, keys_in

FIXTURES = Path(__file__).resolve().parents[1] / "cluster" / "fixtures"
NIC = {"port": "eth0", "transport": "TRANSPORT_UDP",
       "source_ports": {"first": 61000, "last": 61100},
       "endpoint": {"address": "AAAAAAAAAAAAAP//xhIAAQ==", "udp_port": 7412, "epoch": 1}}


def cut_to(found: Any, known: Any) -> Any:
    """Without the fields that have been added since `known` was listed."""
    if isinstance(found, dict) and isinstance(known, dict):
        return {key: cut_to(it, known[key]) for key, it in found.items() if key in known}
    if isinstance(found, list) and isinstance(known, list) and len(found) == len(known):
        return [cut_to(*pair) for pair in zip(found, known)]
    return found


class Fixtures(ClusterTest):
    def post(self, collector: Any, path: str, body: object) -> None:
        status, reply = collector.request("POST", path, json.dumps(body).encode(), JSON)
        self.assertEqual(status, 200, reply)

    def record(self, server: clickhouse.Server, path: Path) -> None:
        """The owner is frozen for the last report, which is therefore only in the inbox."""
        owner = self.owner()
        self.collectors.append(self.launch_collector(1))
        follower = self.follower()
        for agent in ("gpu-01", "gpu-02"):
            self.post(owner, "/v1/plan", {"registration": {"agent": agent, "epoch": 1,
                                                           "nics": [NIC]}})
        self.post(owner, "/v1/probes/pause", {"hosts": ["gpu-02"], "reason": "new driver"})
        self.post(follower, "/v1/reports", batch("gpu-01", 1))
        self.eventually("the report", lambda: bool(keys_in(self.read_log())))
        listing = {"log": self.read_log(), "pauses": self.get(owner, "/v1/probes")["pauses"]}
        owner.process.send_signal(signal.SIGSTOP)
        self.post(follower, "/v1/reports", batch("gpu-01", 2))
        for collector in (follower, owner):
            self.kill(collector)
        tables = [{"name": name, "made_by": server.exchange(
                       f"SHOW CREATE TABLE fabricscope.{name} FORMAT TabSeparatedRaw".encode()
                   ).decode().strip(),
                   "rows": base64.b64encode(server.exchange(
                       f"SELECT * FROM fabricscope.{name} FORMAT RowBinary".encode())).decode()}
                  for name in server.ask("SHOW TABLES FROM fabricscope").split()]
        path.parent.mkdir(exist_ok=True)
        path.write_text(json.dumps({"tables": tables, **listing}) + "\n")

    def test_the_current_version_has_one(self) -> None:
        server = self.start_clickhouse()
        self.start_collectors(1, clickhouse={"url": server.url})
        self.owner()
        version = server.ask("SELECT max(version) FROM fabricscope.versions")
        path = FIXTURES / f"clickhouse.{version}.json"
        if not path.exists() and os.environ.get("FABRICSCOPE_WRITE_LISTINGS"):
            self.record(server, path)
        self.assertTrue(path.exists(), f"{path} is missing; see docs/storage.md")

    def test_each_opens_whole(self) -> None:
        server = self.start_clickhouse()
        paths = sorted(FIXTURES.glob("clickhouse.*.json"))
        self.assertTrue(paths)
        for path in paths:
            fixture = json.loads(path.read_text())
            server.ask("CREATE DATABASE fabricscope")
            for table in fixture["tables"]:
                server.ask(table["made_by"])
                server.exchange(f"INSERT INTO fabricscope.{table['name']} FORMAT RowBinary\n"
                                .encode() + base64.b64decode(table["rows"]))
            self.start_collectors(1, clickhouse={"url": server.url})
            owner = self.owner()
            self.eventually("the inbox", lambda: len(keys_in(self.read_log())) == 2)
            self.post(owner, "/v1/reports", batch("gpu-01", 1))
            self.post(owner, "/v1/reports", batch("gpu-01", 3))
            self.eventually("a new report", lambda: len(keys_in(self.read_log())) == 3)
            log = self.read_log()
            self.assertEqual(set(keys_in(log).values()), {1})
            found = {"log": log[:len(fixture["log"])],
                     "pauses": self.get(owner, "/v1/probes")["pauses"]}
            for part, content in found.items():
                self.assertEqual(cut_to(content, fixture[part]), fixture[part], path.name)
            self.kill(owner)
            server.ask("DROP DATABASE fabricscope")
