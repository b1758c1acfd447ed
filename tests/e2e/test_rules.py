"""The alert rules, their runbook, and the example config."""

import re
import shutil
import subprocess
import tempfile
import unittest
from pathlib import Path

from .grafana import DASHBOARDS
from .programs import Daemon
from .prometheus import Prometheus, edit, promtool, remarks_on
from .secured import SecuredTest

_RULES = (DASHBOARDS / "prometheus/fabricscope/rules.yml").read_text()
_ALERTS = re.findall(r"- alert: (\w+)", _RULES)


class Rules(unittest.TestCase):
    def copy(self) -> Path:
        folder = Path(self.enterContext(tempfile.TemporaryDirectory()), "prometheus")
        return Path(shutil.copytree(DASHBOARDS / "prometheus", folder))

    def test_pass_their_tests_which_notice_a_mistake(self) -> None:
        folder = self.copy()
        tests = folder / "rules_test.yml"
        outcome = promtool("test", "rules", tests)
        self.assertEqual(outcome.returncode, 0, outcome.stdout)
        self.assertCountEqual(set(re.findall(r'alertname="(\w+)"', tests.read_text())), _ALERTS)

        edit(folder / "fabricscope/rules.yml", r"unless on \(fabric\) fabricscope_alertm.*", "")
        with (folder / "fabricscope/rules.yml").open("a") as rules:
            rules.write("      - {alert: Busy, expr: fabricscope_tier_peak_load_ratio > 0.9}\n")
        edit(tests, "eval_time: 24h", "eval_time: 5m")
        failures = promtool("test", "rules", tests).stdout
        self.assertIn('alertname="FabricscopePageNotSent"', failures)
        self.assertIn('alertname="Busy"', failures)

    def test_the_runbook_has_every_alert_and_kind_of_incident(self) -> None:
        checkout = DASHBOARDS.parent
        headings = re.findall(r"^## (\w+)$", (checkout / "docs/runbook.md").read_text(), re.M)
        kinds = re.findall(r'"(\w+)"', (checkout / "analyzer/detect/kinds.h").read_text())
        self.assertCountEqual(headings, _ALERTS + kinds)
        self.assertEqual(re.findall(r"runbook_url: \S+/runbook\.md#(\w+)", _RULES),
                         [it.lower() for it in _ALERTS])
        self.assertEqual(len(re.findall(r"labels: \{severity: (page|ticket|info)\}", _RULES)),
                         len(_ALERTS))

    def test_the_config_for_a_large_fabric_keeps_what_the_rules_need(self) -> None:
        config = self.copy() / "prometheus.yml"
        edit(config, r"(?m)^( +)#large ", r"\1")
        outcome = promtool("check", "config", "--syntax-only", config)
        self.assertEqual(outcome.returncode, 0, outcome.stdout)
        kept, = re.findall(r"regex: (.*)\n +action: keep", config.read_text())
        needed = re.findall(r"fabricscope_(?:agent|config|credentials|certificate)_\w+", _RULES)
        self.assertGreater(len(needed), 3)
        self.assertEqual([it for it in needed if not re.fullmatch(kept, it)], [])
        self.assertNotRegex("fabricscope_nic_rx_bytes_total", kept)


class DeadAnalyzer(SecuredTest):
    def test_pages_once_whether_it_is_stale_down_or_gone(self) -> None:
        self.start_collector()
        self.start_analyzer()
        port = self.reserve_port()
        prometheus = Prometheus(self.directory / "prometheus", f"127.0.0.1:{port}",
                                lambda path: server.request("GET", path))
        token = prometheus.files / "agent.token"
        agent = self.start_agent("--config", self.write("agent.yaml", f"token_file: {token}"))
        for name in ("ca.crt", "read.token"):
            shutil.copy(self.folder / "reader" / name, prometheus.files)
        for role, daemon in (("analyzer", self.analyzer), ("collector", self.collector),
                             ("agents", agent)):
            prometheus.set_targets(role, {f"127.0.0.1:{daemon.port}": {}})
        server = Daemon(self.enterContext(
            subprocess.Popen(prometheus.command, stderr=subprocess.DEVNULL)), port)
        self.addCleanup(server.process.kill)

        def expect_pages(*names: str) -> None:
            self.eventually(f"the pages to be {names}", lambda: list(names) == [
                it["labels"]["alertname"] for it in prometheus.alerts()
                if it["labels"]["severity"] == "page"], 60)

        # With no label of its own, a host goes by the first word of its address.
        self.eventually("scrapes", lambda: len(prometheus.instant("up == 1")) == 3, 60)
        self.assertEqual(prometheus.label_values("up", "host"), ["127"])
        expect_pages()
        for scrape in (self.call(self.analyzer, "GET", "/metrics", self.reader)[1],
                       self.call(self.collector, "GET", "/metrics", self.reader)[1],
                       agent.request("GET", "/metrics", None,
                                     {"Authorization": f"Bearer {token.read_text()}"})[1]):
            self.assertIn("fabricscope_build_info", scrape)
            self.assertEqual(remarks_on(scrape), [])
        self.assertNotEqual(remarks_on("# TYPE fabricscope_a counter\nfabricscope_a 1\n"), [])

        self.collector.process.kill()
        expect_pages("FabricscopeEvidenceStale")
        self.analyzer.process.kill()
        expect_pages("FabricscopeAnalyzerDown")
        prometheus.set_targets("analyzer", {})
        self.eventually("the target to go", lambda: not prometheus.instant(
            'up{job="fabricscope-analyzer"}'), 60)
        self.eventually("the page to outlast it", lambda: bool(prometheus.instant(
            'time() - timestamp(ALERTS{alertname="FabricscopeAnalyzerDown", alertstate="firing"}) '
            '< 1 unless on () count_over_time(up{job="fabricscope-analyzer"}[5s])')))
