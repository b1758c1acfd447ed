"""From a page in Debian's Alertmanager to its end, with the questions that are asked between."""

import json
import signal
import time

from fabriclab import Spec
from fabriclab.daemons import TOPOLOGY_FILE
from fabriclab.supervisor import DIRECTORY

from .scenario import RESOLUTION_S, Scenario
from .schedulers import debian_files

ALERTMANAGER = "127.0.0.1:9093"
NOTE = '=1+1 <b>"reseating"</b> \x1b[2J'


class PageToRepair(Scenario):
    def start_alertmanager(self):
        program = debian_files("prometheus-alertmanager", "prometheus-alertmanager")
        config = f"{DIRECTORY}/alertmanager.yml"
        self.lab.sandbox.write(config, json.dumps(
            {"route": {"receiver": "nobody"}, "receivers": [{"name": "nobody"}]}))
        # Debian's build reads its templates from where the package would have put them.
        self.lab.sandbox.spawn("alertmanager", None, [
            "unshare", "--mount", "sh", "-c", 'mount --bind "$0" /usr/share && exec "$@"',
            str(program / "usr/share"),
            str(program / "usr/bin/prometheus-alertmanager"), f"--config.file={config}",
            f"--storage.path={DIRECTORY}/alertmanager", f"--web.listen-address={ALERTMANAGER}",
            "--cluster.listen-address="], f"{DIRECTORY}/alertmanager.log")

    def firing(self):
        return json.loads(self.lab.sandbox.get(ALERTMANAGER, "/api/v2/alerts")[1])

    def triage(self, *arguments):
        return self.lab.query("triage", *arguments)

    def listed(self, *filters):
        return [it["id"] for it in self.lab.query("incidents", *filters)["incidents"]]

    def refused(self, *arguments):
        outcome = self.lab.cli(*arguments)
        self.assertEqual(outcome.code, 2, outcome)
        return outcome.stderr

    def test_an_incident_fires_is_triaged_and_resolves(self):
        self.start_lab(Spec(), daemons=False)
        path = f"{DIRECTORY}/analyzer.yaml"
        self.lab.sandbox.write(path, json.dumps({
            **json.loads(self.lab.sandbox.read(path)),
            "alertmanager": {"urls": [f"http://{ALERTMANAGER}", "http://127.0.0.1:9094"],
                             "labels": {"cluster": "lab"}, "page_url": "http://analyzer:7411",
                             "runbook_url": "http://wiki/runbook"}}))
        self.start_alertmanager()
        self.lab.daemons.start_all()
        self.warm_up()
        self.assertIn("cannot send alerts to http://127.0.0.1:9094", self.lab.cli("status").stdout)
        metrics = self.lab.daemons.get("analyzer", "/metrics")[1]
        self.assertIn(f'fabricscope_alertmanager_up{{url="http://{ALERTMANAGER}"}} 1', metrics)
        self.assertIn('fabricscope_alertmanager_up{url="http://127.0.0.1:9094"} 0', metrics)
        self.assertEqual(self.firing(), [])
        listed = self.lab.query("status", "--nics", "gpu-[02-03]")["agents"]
        self.assertEqual([it["name"] for it in listed], ["gpu-02", "gpu-03"])
        self.assertIn("gpu-99", self.refused("status", "--nics", "gpu-99"))
        self.expect("the hosts are cleared", lambda: self.triage(
            "gpu-[01-04]", "--since", "10m")["network"] == "cleared", 90)
        self.assertEqual(self.lab.sandbox.post(
            self.lab.daemons.address("collector"), "/v1/jobs",
            json.dumps({"id": "4711", "hosts": ["gpu-[01-02]"]}))[0], 200)

        link = str(self.lab.fabric.nic_link("gpu-02:eth1"))
        incident = self.break_and_diagnose(link, 5, "packet_loss")
        alert, = self.expect("Alertmanager has it", self.firing, 5)
        self.assertEqual(alert["labels"], {
            "alertname": "FabricscopeIncident", "cluster": "lab", "incident": incident["id"],
            "kind": "packet_loss", "severity": "page"})
        self.assertIn(link, alert["annotations"]["summary"])
        self.assertEqual((alert["generatorURL"], alert["annotations"]["runbook_url"]), (
            f"http://analyzer:7411/#incident={incident['id']}", "http://wiki/runbook#packet_loss"))
        self.ask_about(incident)
        self.remark_on(incident)

        silence = self.lab.query("silence", "gpu-02")["id"]
        self.expect("a silence ends the alert", lambda: not self.firing(), 5)
        self.lab.query("silence", "--end", silence)
        self.lab.sandbox.send_signal("alertmanager", signal.SIGSTOP)
        self.assertEqual(self.lab.cli("status").code, 0)
        self.lab.sandbox.send_signal("alertmanager", signal.SIGCONT)

        self.lab.daemons.kill("analyzer")
        self.lab.daemons.start("analyzer")
        self.expect("it fires again", self.firing, 120)
        healed = time.monotonic()
        self.heal_and_resolve(incident)
        self.expect("the alert resolves", lambda: not self.firing(), RESOLUTION_S, healed)
        kept = self.lab.query("explain", incident["id"])
        self.assertEqual((kept["acknowledged"]["by"], len(kept["notes"])), ("day", 2))
        self.assertEqual(self.triage("4711")["implicating"], [incident["id"]])
        self.assertEqual(self.triage("gpu-01,gpu-02", "--since", "20s")["network"], "cleared")
        self.assertEqual((self.listed("--since", "1h"), self.listed("--since", "20s")),
                         ([incident["id"]], []))
        self.look_back(incident, link)

    def look_back(self, incident, link):
        def standing_out():
            history = self.lab.query("history", link, "--since", "2h")
            return history["total"]["stands_out"] and history
        history = self.expect("its loss is in its history", standing_out, 150)
        self.assertEqual([it["id"] for it in history["incidents"]], [incident["id"]])
        self.assertEqual(self.lab.query("history", "gpu-02")["parts"][0]["name"].split("<")[0],
                         "gpu-02:eth1")
        self.assertFalse(self.lab.query("history", "gpu-03")["total"]["stands_out"])
        self.assertIn('fabricscope_analyzer_store_failed_writes_total{file="history.db"} 0',
                      self.lab.daemons.get("analyzer", "/metrics")[1])
        self.assertIn("the nearest are leaf-0", self.refused("history", "lefa-0"))
        self.assertIn("leads to", self.refused("history", "gpu-02:eth1->spine-0:swp1"))

        # With no collector, the analyzer starts with no evidence and no topology.
        self.lab.daemons.kill("collector")
        self.lab.daemons.kill("analyzer")
        self.lab.daemons.start("analyzer")
        kept = self.expect("it answers", lambda: self.lab.query("history", link), 30)
        self.assertGreaterEqual(kept["total"]["lost"], history["total"]["lost"])
        print(self.lab.cli("history", "gpu-02", "--since", "2h").stdout)
        print(self.lab.cli("evidence", incident["id"]).stdout)
        lines = f"{DIRECTORY}/kept.jsonl"
        self.lab.sandbox.write(lines, self.lab.cli("evidence", incident["id"], "--lines").stdout)
        found = self.lab.query("analyze", "--topology", TOPOLOGY_FILE, lines)["incidents"]
        self.assertEqual([it["suspects"][0]["name"] for it in found], [link])

    def ask_about(self, incident):
        found = self.triage("gpu-[01-02]", "--since", "10m")
        self.assertEqual((found["network"], [it["id"] for it in found["incidents"]]),
                         ("implicated", [incident["id"]]))
        screen = self.lab.cli("triage", "4711").stdout
        print(screen)
        self.assertTrue(screen.startswith("It is the network, for job 4711 on gpu-[01-02]."))
        self.assertLessEqual(screen.count("\n"), 24)
        self.assertEqual(self.triage("gpu-03", "gpu-04")["incidents"], [])
        empty = self.triage("gpu-01", "--since", "3h", "--until", "2h")
        self.assertEqual(empty["network"], "unknown")
        self.assertIn("There is no data", empty["summary"])
        self.assertIn("There is no data", self.lab.cli("incidents", "--until", "2h").stdout)

        for filters in (["--component", "gpu-[02-03]"], ["--component", "gpu-02:eth1"],
                        ["--kind", "latency,packet_loss", "--severity", "page", "--job", "4711"]):
            self.assertEqual(self.listed(*filters), [incident["id"]], filters)
        for filters in (["--component", "gpu-02:eth0"], ["--kind", "latency"]):
            self.assertEqual(self.listed(*filters), [], filters)
        for arguments, words in (
                (["triage", "gpu01"], "no host or job 'gpu01'; the nearest are gpu-01"),
                (["triage", "4712"], "the nearest is 4711"),
                (["job", "4712"], "the nearest is 4711"),
                (["triage", "gpu-[03-09]"], "'gpu-05', nor 4 more"),
                (["triage", "4711", "--since", "3h", "--until", "2h"], "did not run"),
                (["triage", "gpu-01", "--since", "teatime"], "teatime"),
                (["incidents", "--component", "lefa-0"], "the nearest are leaf-0"),
                (["incidents", "--kind", "loss"], "packet_loss"),
                (["incidents", "--limit", "0"], "from 1 to"),
                (["incidents", "--after", "x"], "earlier reply"),
                (["note", incident["id"], " "], "empty"),
                (["ack", "inc-none"], "no incident")):
            self.assertIn(words, self.refused(*arguments))

    def remark_on(self, incident):
        self.lab.query("ack", incident["id"][:8], "--by", "night", "on my way")
        self.expect("the alert is acknowledged", lambda: self.firing()[0]["annotations"].get(
            "acknowledged_by") == "night", 5)
        for _ in range(2):
            self.lab.query("note", incident["id"], NOTE)
        self.assertNotIn("acknowledged", self.lab.query("ack", "--withdraw", incident["id"]))
        self.lab.query("ack", incident["id"], "--by", "day")
        text = self.lab.cli("explain", incident["id"]).stdout
        print(text)
        self.assertEqual(text.count(NOTE.replace("\x1b", "?")), 1)
        self.assertIn("on my way", " ".join(text.split()))
        self.assertIn("acked", self.lab.cli("incidents").stdout)
