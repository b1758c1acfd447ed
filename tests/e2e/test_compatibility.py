"""The check of the public surface: that this tree passes it, and that each kind of break fails."""

import re
import shutil
import subprocess
import sys
from functools import cache
from pathlib import Path

from fabriclab import Spec
from fabriclab.daemons import program

from .programs import DAEMONS, ProgramTest

ROOT = Path(__file__).resolve().parents[2]
sys.path += [str(ROOT / it) for it in ("tests/compat", "proto/openapi", "deploy/packaging")]

from fabriccompat import commands, config_keys, main, metrics, protocol, record  # noqa: E402

_PROGRAMS = Path(program(Spec(), "fabricscope")).parent


@cache
def _surface():
    return main.read_surface(ROOT, _PROGRAMS)


def unknown_in_scrape(scrape):
    """What a real scrape has, and the reading of the source has not."""
    return record.lines_of(metrics.metrics_in_scrape(scrape)) - record.lines_of(
        metrics.read_metrics(ROOT))


class ThisTree(ProgramTest):
    def test_it_keeps_its_promises(self):
        self.assertEqual(record.judge(ROOT, _surface(), add=False)[0], [])
        kinds = {line.split()[0] for line in record.read_promises(ROOT)}
        self.assertEqual(kinds, {"command", "enum", "field", "flag", "key", "metric", "route"})

    def test_every_key_that_the_source_lists_is_found(self):
        # A file of demand is no daemon's, and `test_plan_circuits` holds its keys.
        listed = {key for folder in ("agent", "analyzer", "collector", "common")
                  for path in (ROOT / folder).rglob("*.cc") if path.name != "demand_file.cc"
                  for keys in re.findall(r"expect_keys\(\s*\{(.*?)\}", path.read_text(), re.S)
                  for key in re.findall(r'"(\w+)"', keys)}
        found = {it.rpartition(".")[2] for it in _surface() if it.startswith("key ")}
        self.assertGreater(len(listed), 50)
        self.assertEqual(listed - found, set(), "add a context for these to config_keys.py")

    def test_every_metric_and_label_of_a_real_scrape_is_found(self):
        for role in DAEMONS:
            scrape = self.start(role).request("GET", "/metrics")[1]
            self.assertEqual(unknown_in_scrape(scrape), set(), role)
        self.assertEqual(unknown_in_scrape(scrape.replace("program=", "daemon=")),
                         {"metric fabricscope_build_info {daemon}"})


class Changes(ProgramTest):
    def copy(self, *patterns):
        for path in (it for pattern in patterns for it in ROOT.glob(pattern)):
            target = self.directory / path.relative_to(ROOT)
            target.parent.mkdir(parents=True, exist_ok=True)
            shutil.copy(path, target)

    def expect(self, read, changes):
        """Each change is a file, a pattern, its replacement, and part of a break or None."""
        promises = record.lines_of(read())
        for name, pattern, replacement, expected in changes:
            with self.subTest(pattern=pattern, replacement=replacement):
                path = self.directory / name
                before = path.read_text()
                path.write_text(re.sub(pattern, replacement, before))
                surface = read()
                path.write_text(before)
                self.assertNotEqual(record.lines_of(surface), promises)
                breaks = "\n".join(record.find_breaks(promises, surface))
                if expected is None:
                    self.assertEqual(breaks, "")
                else:
                    self.assertIn(expected, breaks)

    def filtered(self, name):
        """The program, with what it prints passed through the sed script in the file `edit`."""
        edit = self.write("edit", "#")
        path = Path(self.write(name, f"""#!/bin/sh
            said=$("{_PROGRAMS / name}" "$@" 2>&1 | sed -f "{edit}")
            printf '%s\\n' "$said"
            printf '%s\\n' "$said" >&2"""))
        path.chmod(0o755)
        return path

    def test_messages(self):
        self.copy("proto/survey.proto", "proto/counters.proto")
        file, field = "proto/counters.proto", r"bool failed = 4;"
        self.expect(lambda: protocol.read_messages(self.directory), [
            (file, field, "", "CounterReport.failed: 4 bool` is gone"),
            (file, field, "bool broken = 4;", "CounterReport.failed: 4 bool` is gone"),
            (file, field, "bool failed = 90;", "is now '90 bool'"),
            (file, field, "string failed = 4;", "is now '4 string'"),
            (file, field, "repeated bool failed = 4;", "is now '4 repeated bool'"),
            (file, field, "optional bool failed = 4;", "is now '4 optional bool'"),
            (file, field, "oneof how { bool failed = 4; }", "is now '4 oneof how bool'"),
            (file, " UP = 64;", " UP = 200;", "Metric.Id.UP: 64` is now '200'"),
            (file, " UP = 64;", "", "Metric.Id.UP: 64` is gone"),
            (file, " UP = 64;", " UP = 64; NEW = 200;", None),
            (file, field, "bool failed = 4; bool new = 90;", None)])

    def test_routes(self):
        file = "proto/openapi/routes.py"
        self.copy(file)
        listed = r"_LISTED = \["
        self.expect(lambda: protocol.read_routes(self.directory), [
            (file, "GET /v1/status", "GET /v1/state", "route analyzer GET /v1/status: takes"),
            (file, "POST /v1/plan", "POST /v2/plan", "route collector POST /v1/plan` is gone"),
            (file, '"Status"', '"Incidents"', "is now 'takes nothing, gives Incidents"),
            (file, r'Parameter\("severity"', 'Parameter("level"', "?severity` is gone"),
            (file, '"resolved", ', "", "?state=resolved` is gone"),
            (file, r"\(1, 10_000\)", "(1, 9_000)", "is now 'from 1 to 9000'"),
            (file, listed, '_LISTED = [Parameter("new", "", required=True), ', "is now 'new'"),
            (file, r"\(1, 10_000\)", "(0, 20_000)", None),
            (file, listed, '_LISTED = [Parameter("new", ""), ', None)])

    def test_metrics(self):
        self.copy("proto/survey.proto", "proto/counters.proto", "analyzer/metrics/*.cc",
                  "common/counters/vocabulary.cc", "agent/counter_metrics.cc")
        file = "analyzer/metrics/incident_series.cc"
        self.expect(lambda: metrics.read_metrics(self.directory), [
            (file, '"incidents_open"', '"open_incidents"', "incidents_open: gauge` is gone"),
            (file, r'gauge\("incidents_open', 'counter("incidents_open', "is now 'counter'"),
            (file, r'\{"kind"', '{"sort"', "incidents_open {kind}` is gone"),
            (file, r'add\("handling"', 'add("state"', "incident_info {handling}` is gone"),
            ("analyzer/metrics/gauges.cc", "far_port", "peer", "link_loss_ratio {far_port}"),
            ("common/counters/vocabulary.cc", '"queue"', "nullptr", "nic_tx_discards_by_queue"),
            (file, r'\{"kind"', '{"new", ""}, {"kind"', None)])

    def test_flags(self):
        agent = self.filtered("fabricscope-agent")
        self.expect(lambda: commands.read_commands(agent), [
            ("edit", "#", "/^  --once/d", "flag fabricscope-agent --once` is gone"),
            ("edit", "#", "s/--once /--once N /", "is now 'with a value'"),
            ("edit", "#", "s/--name HOST/& REQUIRED/", "needs` is now '--name'"),
            ("edit", "#", "s/auto|verbs|udp/auto|verbs/", "--transport=udp` is gone"),
            ("edit", "#", "s/--once /--once,-1 /", None)])

    def test_subcommands(self):
        hook = self.filtered("fabricscope-hook")
        self.expect(lambda: commands.read_commands(hook), [
            ("edit", "#", "/^  slurm-drain /d", "command fabricscope-hook slurm-drain needs` is")])

    def test_config_keys(self):
        collector = self.filtered("fabricscope-collector")
        self.expect(lambda: config_keys.read_keys("collector", collector), [
            ("edit", "#", "s/timeout_ms, //", "key collector.probes.timeout_ms: from"),
            ("edit", "#", "s/debug, //; s/ to 8760/ to 99/", "is now 'from 0 to 99'"),
            ("edit", "#", "s/ to 8760/ to 9999/; s/timeout_ms, /&new_key, /", None)])

    def test_only_the_manual_withdraws_a_promise(self):
        def commit():
            for words in (["init"], ["add", "--all"], ["commit", "--message=record"]):
                subprocess.run(["git", "-c", "user.name=t", "-c", "user.email=t@example.org",
                                *words], cwd=self.directory, check=True, capture_output=True)

        def breaks(surface):
            return record.judge(self.directory, surface, add=True)[0]

        self.copy(record.MANUAL, record.RECORD)
        path, manual = self.directory / record.RECORD, self.directory / record.MANUAL
        path.unlink()
        self.assertEqual(breaks({"flag --a": ""}), [])
        self.assertEqual(breaks({"flag --a": "", "flag --b": ""}), [])
        commit()
        gone = ["`flag --b` is gone"]
        self.assertEqual(breaks({"flag --a": ""}), gone)
        self.assertEqual(path.read_text(), "flag --a\nflag --b\n")
        path.write_text("flag --a\n")
        commit()
        self.assertEqual(breaks({"flag --a": ""}), gone)
        path.unlink()
        commit()
        self.assertEqual(breaks({"flag --a": ""}), gone)
        manual.write_text("\n## Deliberate breaks\n| `flag --b` | |\n")
        self.assertEqual(breaks({"flag --a": ""}), gone)
        manual.write_text("\n## Deliberate breaks\n| `flag --b` | Use `--a` |\n")
        self.assertEqual(breaks({"flag --a": ""}), [])
