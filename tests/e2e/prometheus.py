"""Debian's Prometheus, with the shipped config and rules at a faster pace."""

import json
import re
import shutil
import subprocess
import time
from collections.abc import Callable, Mapping
from pathlib import Path
from urllib.parse import urlencode

from fabriclab.lab import Json

from .grafana import DASHBOARDS
from .poller import need_server

# Names that promtool would have otherwise. Here a counter is a port's, and the bits are errors.
_KNOWN_REMARKS = re.compile(
    r"fabricscope_(counter_source\w+|\w+_counter_saturated) metric name should not include type"
    r"|fabricscope_(nic|switch)_fec_corrected_bits_\w+ use base unit")


def promtool(*arguments: str | Path, stdin: str = "") -> "subprocess.CompletedProcess[str]":
    return subprocess.run([Path(need_server("prometheus")).with_name("promtool"), *arguments],
                          input=stdin, stdout=subprocess.PIPE, stderr=subprocess.STDOUT, text=True)


def remarks_on(scrape: str) -> list[str]:
    """Those of `promtool check metrics`."""
    return [line for line in promtool("check", "metrics", stdin=scrape).stdout.splitlines()
            if not _KNOWN_REMARKS.match(line)]


def edit(path: Path, pattern: str, replacement: str) -> None:
    text, count = re.subn(pattern, replacement, path.read_text())
    assert count > 0, f"{path} has no {pattern}"
    path.write_text(text)


class Prometheus:
    """`get` fetches a path from it, once `command` is running."""

    def __init__(self, folder: Path, address: str, get: Callable[[str], tuple[int, str]]) -> None:
        shutil.copytree(DASHBOARDS / "prometheus", folder)
        self.config = folder / "prometheus.yml"
        self.files = folder / "fabricscope"
        self.command = [need_server("prometheus"), f"--config.file={self.config}",
                        f"--storage.tsdb.path={folder}/data", f"--web.listen-address={address}"]
        self._get = get
        edit(self.config, r"_interval: \d+s", "_interval: 1s")
        edit(self.config, r"alerting:\n(?: .*\n)+", "")
        edit(self.files / "rules.yml", r"for: [1-5]m", "for: 3s")
        (self.files / "agent.token").write_text("a" * 32)
        for role in ("analyzer", "collector", "agents"):
            self.set_targets(role, {})

    def set_targets(self, role: str, labels_by_address: Mapping[str, Mapping[str, str]]) -> None:
        (self.files / "next").write_text(json.dumps([
            {"targets": [address], "labels": {"fabric": "lab", **labels}}
            for address, labels in labels_by_address.items()]))
        (self.files / "next").rename(self.files / f"{role}.yml")

    def instant(self, query: str) -> list[Json]:
        return list(self._ask("query", query=query).get("result", []))

    def recent(self, query: str) -> list[Json]:
        now = time.time()
        return list(self._ask("query_range", query=query, start=now - 30, end=now, step=2)
                    .get("result", []))

    def label_values(self, selector: str, label: str) -> list[str]:
        return list(self._ask(f"label/{label}/values", **{"match[]": selector}))

    def alerts(self) -> list[Json]:
        """Those that are firing."""
        return [it for it in self._ask("alerts").get("alerts", []) if it["state"] == "firing"]

    def _ask(self, route: str, **parameters: object) -> Json:
        status, body = self._get(f"/api/v1/{route}?{urlencode(parameters)}")
        if status == 503:  # It is starting.
            return {}
        assert status == 200, f"{parameters}: {body}"
        return json.loads(body)["data"]
