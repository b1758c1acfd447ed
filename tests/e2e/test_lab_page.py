"""A night on call, in Chromium: a real fault, a real analyzer under TLS, and hostile names."""

import json
import time
from urllib.parse import quote

from fabriclab import Fault, Spec
from fabriclab.daemons import TOPOLOGY_FILE
from fabriclab.lab import Json

from .browser import DOWN, ENTER, ESCAPE, Browser, require_chromium
from .scenario import DETECTION_S, RESOLUTION_S, Scenario, tool

# The topology calls spine-1 this.
SPINE = "<img src=x onerror=alert(1)>\"'&amp;#%41+"
RACK = "</td><script>alert(2)</script>"
JOB = "<b>48213+1"
NOTE = "<svg onload=alert(3)> cleaned the plug"
BROKEN = "leaf-0:swp52->spine-1:swp2"
SUSPECT = f"leaf-0:swp52->{SPINE}:swp2"


class NightOnCall(Scenario):
    def test_from_the_first_look_to_the_resolved_incident(self) -> None:
        require_chromium()
        self.start()
        self.see_a_healthy_fabric()
        incident = self.see_the_fault()
        # It stays open for a minute more, which the other steps fill.
        self.lab.faults.heal()
        for step in (self.acknowledge_and_note, self.read_undisturbed, self.get_the_ticket,
                     self.triage, self.search, self.be_posted_to_by_another_site, self.see_it_end):
            step(incident)
            self.expect_only_text()
            self.note(step.__name__.replace("_", " "))
        self.lose_the_daemons()

    def start(self) -> None:
        self.start_lab(Spec(snmp=False, tls=True), daemons=False)
        sandbox, daemons = self.lab.sandbox, self.lab.daemons
        sandbox.write(TOPOLOGY_FILE, sandbox.read(TOPOLOGY_FILE).replace(
            "name: spine-1,", f"name: spine-1, rack: {json.dumps(RACK)},").replace(
            "spine-1", json.dumps(SPINE)))
        daemons.start_all()
        self.browser = Browser(self.lab)
        self.warm_up()
        job = json.dumps({"id": JOB, "hosts": ["gpu-[01-04]"], "name": NOTE})
        sandbox.check(None, tool("post_tls", daemons.CREDENTIALS,
                                 daemons.url("collector") + "/v1/jobs", job))
        self.url = daemons.url("analyzer") + "/"
        self.log_in("read")

    def token(self, role: str) -> str:
        return self.lab.sandbox.read(f"{self.lab.daemons.CREDENTIALS}/{role}.token").split()[0]

    def log_in(self, role: str) -> None:
        """The browser answers the 401 with what the URL holds, and then remembers it."""
        self.browser.open(self.url.replace("//", f"//anyone:{self.token(role)}@"))
        self.browser.wait_for_text("#list", "Open (")
        self.browser.open(self.url)

    def visit(self, **fields: str) -> None:
        """As from an alert: a fresh page."""
        self.browser.open("about:blank")
        self.browser.open(self.url + "#" + "&".join(f"{name}={quote(value, safe='')}"
                                                    for name, value in fields.items()))

    def expect_only_text(self) -> None:
        self.assertEqual(self.browser.texts("#columns :is(img, script, b, [onload])"), [])
        self.assertNotRegex(self.browser.text("#columns"), r"undefined|NaN|\[object|null")
        self.assertEqual(self.browser.errors(), [])

    def see_a_healthy_fabric(self) -> None:
        browser = self.browser
        browser.wait_for_text("#verdict", "No fault found")
        browser.wait_for_text(".drawing", "gpu-01")
        self.assertCountEqual(browser.texts(".node > title"),
                              [it.replace("spine-1", SPINE) for it in self.lab.fabric.devices])
        self.assertEqual(browser.texts(".mark, .failing, .pin"), [])
        self.assertEqual(browser.run("return performance.getEntriesByType('resource').filter("
                                     "(it) => !it.name.startsWith(location.origin)).length"), 0)
        self.expect_only_text()

    def see_the_fault(self) -> Json:
        browser = self.browser
        since = time.monotonic()
        self.lab.faults.inject(BROKEN, Fault(20))
        incident = self.expect_incident("packet_loss", SUSPECT, DETECTION_S, since)
        browser.wait_for_text("#list", SUSPECT)
        self.assertIn("1 open incident", browser.run("return document.title"))
        browser.press("j")
        browser.wait_for_text("#view h1", SUSPECT)
        self.assertEqual(browser.run("return location.hash"), f"#incident={incident['id']}")
        browser.wait_for_text("#view", "Failing paths")
        self.assertEqual(browser.run("return [...document.querySelectorAll('.mark')]"
                                     ".map((it) => it.dataset.name)"), [SUSPECT])
        paths = browser.texts("tr.path")
        self.assertTrue(paths and browser.texts(".drawing .failing") and browser.texts(".lost"))
        for path in paths:
            self.assertRegex(path, r"^gpu-0[12]:eth0 → leaf-0 ✕ <img ")
        self.assertIn(f"rack {RACK}", browser.text(".where"))
        self.assertIn("Route traffic off this cable", browser.text(".next"))
        self.assertIn("leaf-0:swp51", browser.text("[aria-label='Ruled out']"))
        self.assertIn(incident["opened_at"][11:19] + " UTC", browser.text(".times"))
        browser.wait_for_text("[aria-label=Impact]", JOB)
        self.expect_only_text()
        return incident

    def acknowledge_and_note(self, incident: Json) -> None:
        browser = self.browser
        browser.click("#ack")
        browser.wait_for_text("#refusal", "Who are you?")
        browser.press("<b>night" + ENTER)
        browser.wait_for_text("#refusal", "that is a read token")
        self.assertNotIn("acknowledged", self.lab.query("explain", incident["id"]))
        browser.click("#refusal input")
        browser.press(self.token("admin") + ENTER)
        browser.wait_for_text("#list", "Acknowledged by <b>night")
        browser.press(ESCAPE + "n" + NOTE + ENTER)
        browser.wait_for_text(".events", NOTE)
        self.assertEqual([it["text"] for it in self.lab.query("explain", incident["id"])["notes"]],
                         [NOTE])

    def read_undisturbed(self, incident: Json) -> None:
        browser = self.browser
        browser.press("half a thou")
        state = ("return [document.activeElement.id, document.activeElement.value,"
                 " document.getElementById('view').scrollTop, window.mine.isConnected]")
        browser.run("window.mine = document.querySelector('.drawing')")
        before = browser.run(state)
        self.lab.query("note", incident["id"], "from a terminal")
        browser.wait_for_text(".events", "from a terminal")
        self.assertEqual(browser.run(state), before)
        self.assertEqual(before[:2], ["note", "half a thou"])
        self.assertGreater(before[2], 0)

    def get_the_ticket(self, incident: Json) -> None:
        self.browser.click("#to-ticket")
        self.assertIn(RACK, self.browser.wait_for_text("#ticket", incident["id"]))

    def triage(self, incident: Json) -> None:
        browser = self.browser
        for subject in ({"job": JOB}, {"host": "gpu-[01-04]", "since": "10m"}):
            self.visit(**subject)
            browser.wait_for_text("#triage", "The network is implicated")
            browser.wait_for_text("#view .incidents", SUSPECT)
            browser.wait_for_text(".drawing", "gpu-04")
            self.expect_only_text()
        self.visit(host="gpu-01", since="2020-01-01 10:00", until="2020-01-01 11:00")
        verdict = browser.wait_for_text("#triage", "There is no data for this period")
        self.assertIn("cannot be said", verdict)
        self.visit(host="gpu-01", since="teatime")
        browser.wait_for_text(".problem", "teatime")
        self.visit(host="gup-03")
        browser.wait_for_text(".matches", "gpu-03")

    def search(self, incident: Json) -> None:
        browser = self.browser
        browser.press("/onerror")
        browser.wait_for_text("#suggestions", SPINE)
        browser.press(DOWN + ENTER)
        browser.wait_for_text("#view h1", SPINE)
        browser.wait_for_text("#view .incidents", SUSPECT)
        self.assertIn(f"{SPINE}:swp2", browser.texts("[aria-label=Cables] tbody tr")[0])
        self.expect_only_text()
        for query, selector, text in (("leaf-0:swp52", "#view .times", f"{SPINE}:swp2"),
                                      ("GPU-02", "[aria-label=Cables]", "gpu-02:eth1"),
                                      (incident["id"], ".where", RACK),
                                      ("laef-3", "[aria-label='Nearest matches']", "leaf-3"),
                                      ("<b>", "#view h1", JOB)):
            browser.press(f"/{query}{ENTER}")
            browser.wait_for_text(selector, text)
        self.visit(port="leaf-0:swp52")
        browser.wait_for_text("#view", "nothing is known of errors or discards")

    def be_posted_to_by_another_site(self, incident: Json) -> None:
        """The other site is the collector's health page, which has no policy against forms."""
        self.browser.open(self.lab.daemons.url("collector") + "/healthz")
        self.browser.run("const form = document.body.appendChild(document.createElement('form'));"
                         "Object.assign(form, {method: 'POST', action: arguments[0]}).submit()",
                         self.url + "v1/check")
        self.browser.wait_for_text("body", "may not post here")
        self.visit(incident=incident["id"], list="resolved")

    def see_it_end(self, incident: Json) -> None:
        browser = self.browser
        browser.wait_for_text("#view .heading", "Resolved", RESOLUTION_S)
        browser.wait_for_text("#list", SUSPECT)
        self.assertIn(NOTE, browser.text(".events"))
        browser.press("o")
        browser.wait_for_text("#view .tiles", "Hosts reporting")

    def lose_the_daemons(self) -> None:
        browser, daemons = self.browser, self.lab.daemons
        daemons.stop("collector")
        browser.wait_for_text("#banners", "The evidence is stale")
        self.assertNotIn("No fault", browser.text())
        daemons.stop("analyzer")
        browser.wait_for_text("#banners", "The analyzer is not answering")
        self.assertIn("No answer", browser.text("#verdict"))
        self.assertIn("gpu-01", browser.text(".drawing"))
        daemons.start("collector")
        daemons.start("analyzer")
        self.expect("the page recovers", lambda: not browser.text("#banners"), 60)
        self.expect_only_text()
