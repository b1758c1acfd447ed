"""Prometheus scrapes the lab, and every query of every dashboard finds something."""

import json
import re
import shutil
import tempfile
import time
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from functools import partial
from pathlib import Path

from fabriclab import Fault, Spec
from fabriclab.daemons import TOPOLOGY_FILE, program
from fabriclab.lab import Json
from fabriclab.supervisor import DIRECTORY

from .grafana import DASHBOARDS, destination, interpolate, links_of, load_boards, variables_of
from .poller import lacking, need_tools, sample
from .prometheus import Prometheus, edit, remarks_on
from .scenario import Scenario
from .sysfs_tree import write_files
from .test_compatibility import unknown_in_scrape

# These are in the lab's own network namespace.
_PROMETHEUS = "127.0.0.1:9090"
_REPLAYING_AGENT = "127.0.0.1:7430"
_SNMPSIM = "127.0.0.1:1161"
_NO_ALERTMANAGER = "http://127.0.0.1:9093"

_PATIENCE_S = 180
_USUAL = {"fabric": "lab", "port": ".*", "block": ".*", "job_id": ".*", "__rate_interval": "8s",
          "__range": "10m"}
# What a person would choose: first in the lab, and then among the recordings.
_CHOICES = ({**_USUAL, "switch": "leaf-0", "host": "gpu-03"},
            {**_USUAL, "switch": "arista", "host": "h100"})
# Metrics of rules that a lab with no TLS and no scheduler lacks.
_NOT_IN_THE_LAB = {"fabricscope_certificate_expiry_timestamp_seconds",
                   "fabricscope_collector_scheduler_up"}


@dataclass(frozen=True)
class Question:
    name: str
    query: str
    ask: Callable[[str], list[Json]]
    labels: frozenset[str] = frozenset()  # that its legend or its links need


def _labels_in(*texts: str) -> frozenset[str]:
    return frozenset(re.findall(r"(?:\{\{|__field\.labels\.|__data\.fields\.)(\w+)",
                                " ".join(texts)))


class Dashboards(Scenario):
    def test_every_query_finds_data_and_a_page_leads_to_its_cable(self) -> None:
        self.boards = load_boards()
        self.start_watched_lab()
        self.unanswered = list(self.questions())
        asked = len(self.unanswered)
        misspelt = Question("misspelt", "fabricscope_leaf_los_ratio", self.prometheus.instant)
        mislabelled = Question("mislabelled", "up", self.prometheus.instant, frozenset(["link"]))
        self.unanswered += [misspelt, mislabelled]

        self.lab.job.start("ring-7")
        self.expect("the job is healthy", lambda: self.prometheus.instant(
            'fabricscope_job_info{verdict="healthy"}'), _PATIENCE_S)
        self.lab.job.slow(2, 2)
        self.expect("the slow rank is named", lambda: self.prometheus.instant(
            'fabricscope_job_culprit_info{rank="2", host="gpu-03"} and on (job_id) '
            "fabricscope_job_incident_info"), _PATIENCE_S)
        self.ask_again()

        lossy = self.lab.job.path(1)[1]
        self.lab.faults.inject(str(lossy), Fault(10))
        # No flow meets both faults, or the lossy cable would show this one's loss too.
        spine, = {"spine-0", "spine-1"} - {lossy.target.device}
        self.lab.congestion.start(str(self.lab.fabric.between(spine, "leaf-3")[0]))
        self.expect("a page names the link", lambda: any(
            str(lossy) in it["annotations"]["summary"] for it in self.prometheus.alerts()
            if it["labels"]["alertname"] == "FabricscopePageNotSent"), _PATIENCE_S)
        self.follow_the_page(str(lossy))
        self.expect(f"all {asked} queries find data", lambda: len(self.ask_again()) <= 2,
                    _PATIENCE_S)
        self.assertEqual(self.ask_again(), [misspelt, mislabelled])

        rules = (DASHBOARDS / "prometheus/fabricscope/rules.yml").read_text()
        self.assertEqual({it for it in re.findall(r"fabricscope_\w+", rules)
                          if not self.prometheus.recent(it)}, _NOT_IN_THE_LAB)
        for address in [*map(self.lab.daemons.address, self.lab.daemons.names), _REPLAYING_AGENT]:
            scrape = self.lab.sandbox.get(address, "/metrics")[1]
            self.assertEqual(remarks_on(scrape), [], address)
            self.assertEqual(unknown_in_scrape(scrape), set(), address)

    def start_watched_lab(self) -> None:
        folder = Path(self.enterContext(tempfile.TemporaryDirectory()))
        self.unanswered: list[Question] = []
        self.prometheus = Prometheus(folder / "prometheus", _PROMETHEUS,
                                     lambda path: self.lab.sandbox.get(_PROMETHEUS, path))
        self.start_lab(Spec(), daemons=False)
        if not self.lab.spec.snmp:
            lacking("the lab has no snmpd")
        daemons, sandbox = self.lab.daemons, self.lab.sandbox
        self.replay_recordings(folder)
        for role, more in (("analyzer", {"alertmanager": {"urls": [_NO_ALERTMANAGER]}}),
                           ("agent", {"counter_interval_s": 2})):
            path = f"{DIRECTORY}/{role}.yaml"
            sandbox.write(path, json.dumps(json.loads(sandbox.read(path)) | more))
        daemons.start_all()

        edit(self.prometheus.config, r"    scheme: https\n.*\n.*\n", "")
        for server in ("analyzer", "collector"):
            self.prometheus.set_targets(server, {daemons.address(server): {}})
        self.prometheus.set_targets("agents", {_REPLAYING_AGENT: {"host": "h100"}} | {
            daemons.address(it): {"host": it} for it in [*self.lab.fabric.hosts, *daemons.pollers]})
        sandbox.spawn("prometheus", None, self.prometheus.command, f"{DIRECTORY}/prometheus.log")
        self.expect_ready("collector")

    def replay_recordings(self, folder: Path) -> None:
        """Adds a recorded host on a recorded switch, for the counters that a veth lacks."""
        need_tools("snmpsimd")
        port = folder / "sys/class/infiniband/mlx5_0"
        shutil.copytree(sample("sysfs/gpud-h100/class/infiniband/mlx5_0"), port)
        records = sample("snmp/arista-7150s.snmprec").read_text().splitlines()
        # No recording has counters of ECN, so these three are made up.
        write_files(port / "ports/1/hw_counters",
                    {"rp_cnp_handled": 7, "np_ecn_marked_roce_packets": 7})
        records.append("1.3.6.1.4.1.30065.3.13.1.9.1.4.5.3|70|7")
        records.sort(key=lambda it: [int(arc) for arc in it.partition("|")[0].split(".")])
        write_files(folder, {"snmp/public.snmprec": "\n".join(records), "community": "public"})

        sandbox = self.lab.sandbox
        sandbox.spawn("snmpsim", None, [
            "snmpsimd", "--v2c-arch", f"--data-dir={folder}/snmp", f"--cache-dir={folder}/cache",
            "--logging-method=stderr", f"--agent-udpv4-endpoint={_SNMPSIM}",
            "--process-user=root", "--process-group=root"], f"{DIRECTORY}/snmpsim.log")
        sandbox.write(TOPOLOGY_FILE, sandbox.read(TOPOLOGY_FILE).replace("links:\n", """\
  - {name: h100, role: host}
  - {name: arista, role: switch}
links:
  - {a: {device: h100, port: mlx5_0, address: 127.0.77.1}, b: {device: arista, port: Ethernet5}}
"""))
        (folder / "h100.yaml").write_text(json.dumps({
            "name": "h100", "collector": self.lab.daemons.url("collector"), "transport": "udp",
            "listen": _REPLAYING_AGENT, "data_dir": "h100", "sysfs_root": "sys",
            "switches": [{"name": "arista", "profile": "snmp-arista", "address": _SNMPSIM,
                          "community_file": "community"}]}))
        sandbox.spawn("h100", None, [program(self.lab.spec, "fabricscope-agent"), "--config",
                                     f"{folder}/h100.yaml"], f"{DIRECTORY}/h100.log")

    def questions(self) -> Iterator[Question]:
        for uid, board in self.boards.items():
            for name, it in variables_of(board).items():
                if it["type"] == "query":
                    yield Question(f"{uid}: ${name}", it["query"], partial(self.options_of, it))
            for it in board["annotations"]["list"]:
                yield Question(f"{uid}: {it['name']}", it["expr"], self.prometheus.recent,
                               _labels_in(it["titleFormat"], it["textFormat"]))
            for panel in board["panels"]:
                # A row or a series has only those of a link's labels that apply to it.
                urls = [it["url"] for it in links_of(panel)]
                linked = _labels_in(*urls) - {"host", "far_switch", "far_port", "port", "switch"}
                for it in panel["targets"]:
                    yield Question(
                        f"{uid}: {panel['title']}: {it['refId']}", it["expr"],
                        self.prometheus.instant if it["instant"] else self.prometheus.recent,
                        _labels_in(it.get("legendFormat", "")) | linked)

    def options_of(self, variable: Json, query: str) -> list[Json]:
        """Nothing until it offers all that this test chooses."""
        if found := re.fullmatch(r"label_values\((.*), (\w+)\)", query):
            options = self.prometheus.label_values(found[1], found[2])
        else:
            rows = self.prometheus.instant(query.removeprefix("query_result"))
            lines = ["{" + ", ".join(f'{key}="{value}"' for key, value in it["metric"].items())
                     + "} 1 0" for it in rows]
            options = [it for line in lines for it in re.findall(variable["regex"][1:-1], line)]
        chosen = {it.get(variable["name"], ".*") for it in _CHOICES} - {".*"}
        return [{"metric": {}} for _ in options] if chosen <= set(options) else []

    def ask_again(self) -> list[Question]:
        def is_answered(question: Question) -> bool:
            return any(question.labels <= set(it["metric"]) and "NaN" not in it.get("value", [])
                       for query in {interpolate(question.query, values) for values in _CHOICES}
                       for it in question.ask(query))
        self.unanswered = [it for it in self.unanswered if not is_answered(it)]
        time.sleep(1)
        return self.unanswered

    def follow_the_page(self, link: str) -> None:
        """From the overview's row, by a click on its port, to the cable's two directions."""
        def panel_of(uid: str, title: str) -> Json:
            return next(it for it in self.boards[uid]["panels"] if it["title"] == title)

        def rows_of(panel: Json, values: dict[str, str]) -> list[Json]:
            return self.prometheus.instant(interpolate(panel["targets"][0]["expr"], values))
        incidents = panel_of("fabricscope-overview", "Open incidents")
        row, = [it["metric"] for it in rows_of(incidents, _USUAL)
                if it["metric"]["suspect"] == link]
        uid, filled = next(it for it in map(destination, links_of(incidents)) if "port" in it[1])
        values = _USUAL | {name: row[filled[name].removeprefix("__data.fields.")]
                           for name in ("switch", "port")}
        losses = {it["metric"]["link"]: float(it["value"][1])
                  for it in rows_of(panel_of(uid, "Its links"), values)}
        self.assertEqual(set(losses), {link, "->".join(reversed(link.split("->")))})
        self.assertEqual(max(losses, key=losses.__getitem__), link)

        cells = rows_of(panel_of("fabricscope-heat-map", "Loss"), _USUAL)
        self.assertEqual(len(cells), 5 * 5)
        self.assertEqual({it["value"][1] for it in cells if it["metric"]["to"] == "arista"},
                         {"NaN"})

    def _state(self) -> str:
        return "".join(f"no data: {it.name}\n" for it in self.unanswered) + super()._state()
