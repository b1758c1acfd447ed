"""The analyzer's hooks, good and bad, and its crashes. Agents that die give it its incidents."""

import base64
import csv
import hmac
import io
import json
import ssl
import sys
import threading
import time
from collections.abc import Callable
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from typing import Any

from fabriclab import Spec
from fabriclab.daemons import program

from .gnmi_switch import make_identity
from .metrics import by_label
from .programs import Daemon
from .schedulers import SchedulerTest

Json = dict[str, Any]

HOSTILE = '=1+1";$(touch hacked)'
KEY = b"a key of more than twenty-four bytes"

# Notes each call. While `crashes` has lines, it takes one, and kills the analyzer that ran it.
RECORDER = """\
import json, os, pathlib, signal, sys
folder = pathlib.Path(sys.argv[1])
request = json.load(sys.stdin)
crashes = folder / "crashes"
when, _, rest = (crashes.read_text() if crashes.exists() else "").partition("\\n")
crashes.write_text(rest)
with (folder / "calls").open("a") as calls:
    print(request["action"], request["idempotency_key"], when or "whole", file=calls)
if when != "before":
    (folder / "state").write_text(request["action"])
if when:
    os.kill(os.getppid(), signal.SIGKILL)
"""


class Receiver(BaseHTTPRequestHandler):
    """Answers each path with its statuses in turn, and with 401 if the signature is wrong."""

    statuses: dict[str, list[int]]
    heard: list[tuple[str, str, Json]]

    def do_POST(self) -> None:
        body = self.rfile.read(int(self.headers["Content-Length"]))
        key, second = self.headers["webhook-id"], self.headers["webhook-timestamp"]
        signed = base64.b64encode(hmac.digest(KEY, f"{key}.{second}.".encode() + body, "sha256"))
        is_sound = (self.headers["webhook-signature"] == "v1," + signed.decode()
                    and abs(int(second) - time.time()) < 30)
        self.heard.append((self.path, key, json.loads(body)))
        self.send_response(self.statuses[self.path].pop(0) if is_sound else 401)
        self.send_header("Location", "/elsewhere")
        self.end_headers()
        self.wfile.write(b"\x1b[2J\xff" * 1000)

    def log_message(self, format: str, *args: Any) -> None:
        pass


class RecoveryTest(SchedulerTest):
    analyzer: Daemon

    def set_up(self, hosts: list[str], hooks: list[Json], **jobs: Any) -> None:
        """Returns once each host's agent has been heard and has died."""
        self.topology = self.write("topology.yaml", json.dumps({
            "version": 1,
            "devices": [{"name": "leaf-0", "role": "switch"},
                        *({"name": host, "role": "host"} for host in hosts)],
            "links": [{"a": {"device": host, "port": "absent0"},
                       "b": {"device": "leaf-0", "port": f"swp{at}"}}
                      for at, host in enumerate(hosts)]}))
        self.follow(**jobs)
        hooks = [{"kinds": ["agent_silent"], "for_seconds": 0, **hook} for hook in hooks]
        self.config = self.write("analyzer.yaml",
                                 json.dumps({"recovery": {"mode": "live", "hooks": hooks}}))
        self.start_analyzer()
        agents = [self.spawn(f"agent-{at}", [
            program(Spec(), "fabricscope-agent"), "--name", host, "--collector", self.collector.url,
            "--listen", "127.0.0.1:0", "--data-dir", str(self.directory / f"agent-{at}")])
            for at, host in enumerate(hosts)]
        self.wait(lambda: self.ask("status")["hosts_reporting"] == len(hosts))
        for agent in agents:
            agent.kill()

    def start_analyzer(self) -> None:
        self.analyzer = self.start("analyzer", "--config", self.config,
                                   collector_url=self.collector.url)

    def cli(self, *words: str, status: int = 0) -> str:
        outcome = self.run_program("fabricscope", "--analyzer", self.analyzer.url, *words)
        self.assertEqual(outcome.returncode, status, outcome.stdout + outcome.stderr)
        return outcome.stdout + outcome.stderr

    def ask(self, *words: str) -> Json:
        return dict(json.loads(self.cli(*words, "--json")))

    def actions(self) -> dict[str, Json]:
        return {it["hook"]: it for it in self.ask("actions")["actions"]}

    def wait(self, look: Callable[[], object]) -> None:
        deadline = time.monotonic() + 70
        while not look():
            self.assertLess(time.monotonic(), deadline, self.log_of("analyzer"))
            time.sleep(0.5)


class Hooks(RecoveryTest):
    def serve(self, statuses: dict[str, list[int]]) -> tuple[str, list[tuple[str, str, Json]]]:
        heard: list[tuple[str, str, Json]] = []
        server = self.enterContext(ThreadingHTTPServer(
            ("127.0.0.1", 0), type("Own", (Receiver,), {"statuses": statuses, "heard": heard})))
        context = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
        context.load_cert_chain(make_identity(self, "receiver"))
        server.socket = context.wrap_socket(server.socket, server_side=True)
        setattr(server, "handle_error", lambda *_: None)
        threading.Thread(target=server.serve_forever, daemon=True).start()
        self.addCleanup(server.shutdown)
        return f"https://127.0.0.1:{server.server_port}", heard

    def test_hooks_that_go_wrong_are_bounded_and_recorded(self) -> None:
        url, heard = self.serve({"/busy": [503, 204, 200], "/moved": [307]})
        self.write("key", "whsec_" + base64.b64encode(KEY).decode())
        signed = {"secret_file": "key", "ca_file": "receiver.crt"}
        tries = {"effect": "notify", "timeout_seconds": 2, "attempts": 2}
        self.set_up([HOSTILE], [
            {"name": "keeps", **tries, "command": ["tee", f"{self.directory}/request"]},
            {"name": "fails", **tries, "command": ["sh", "-c", "echo no such port >&2; exit 3"]},
            {"name": "absent", **tries, "command": ["./absent"]},
            {"name": "hangs", **tries, "timeout_seconds": 600, "command": ["sleep", "600"]},
            {"name": "slow", **tries, "command": ["sh", "-c", "sleep 600 & wait"]},
            {"name": "floods", **tries, "command": ["yes"]},
            {"name": "chatty", **tries, "command": ["sh", "-c", "seq 999999; echo all well"]},
            {"name": "busy", "effect": "drain", "webhook": {"url": url + "/busy", **signed}},
            {"name": "moved", **tries, "webhook": {"url": url + "/moved", **signed}},
            {"name": "untrusted", **tries, "webhook": {"url": url + "/busy", "secret_file": "key"}},
            {"name": "cuts", "command": ["true"]},
            {"name": "asks", "effect": "drain", "approval": True, "command": ["true"]}])
        wanted = {"keeps": ("done", "is done"), "fails": ("failed", "no such port"),
                  "absent": ("failed", "cannot run"), "hangs": ("applying", ""),
                  "slow": ("failed", "did not finish in 2 s"),
                  "floods": ("failed", "may or may not"), "chatty": ("done", "all well"),
                  "busy": ("applied", ""), "moved": ("failed", "answered 307"),
                  "untrusted": ("failed", "was not reached"), "cuts": ("refused", "cut it off"),
                  "asks": ("awaiting_approval", "approve")}
        self.wait(lambda: {name: it["state"] for name, it in self.actions().items()}
                  == {name: state for name, (state, _) in wanted.items()})
        actions = self.actions()
        for name, (_, words) in wanted.items():
            self.assertIn(words, actions[name]["reason"], name)
        self.assertLess(len(json.dumps(actions["floods"])), 5000)
        self.assertEqual(self.analyzer.request("GET", "/readyz")[0], 200)
        for listing in (["actions"], ["actions", actions["moved"]["id"][4:10]]):
            self.assertNotIn("\x1b", self.cli(*listing))

        request = json.loads((self.directory / "request").read_text())
        self.assertEqual((request["action"], request["target"]["host"],
                          request["incident"]["suspects"][0]["name"]), ("apply", HOSTILE, HOSTILE))
        busy = actions["busy"]["id"]
        self.assertIn("undone", self.cli("undo", busy, "--by", "root", "--reason", "a test"))
        self.assertEqual([(key, it["action"], it["attempt"], it["decided_by"])
                          for path, key, it in heard if path != "/moved"],
                         [(busy + "-1", "apply", 1, "policy"), (busy + "-1", "apply", 2, "policy"),
                          (busy + "-2", "undo", 1, "root")])
        self.check_orders(actions)

        metrics = self.analyzer.request("GET", "/metrics")[1]
        self.assertIn('hook_calls_total{hook="slow",outcome="in_doubt"} 2', metrics)
        self.assertEqual(by_label(metrics, "fabricscope_recovery_actions", "state")["applying"], 1)
        rows = list(csv.DictReader(io.StringIO(self.cli("report", "--csv"))))
        self.assertEqual([(it["row"], it["cause"], it["unrepaired"]) for it in rows][2],
                         ("cause", "agent_silent", "1"))
        # It stops in good time, and takes the hook that hangs with it.
        self.analyzer.process.terminate()
        self.assertEqual(self.analyzer.process.wait(15), 0)

    def check_orders(self, actions: dict[str, Json]) -> None:
        asks = actions["asks"]["id"]
        self.assertIn("paused, by root: why", self.cli("recovery", "pause", "--by", "root",
                                                       "--reason", "why"))
        self.assertIn("root has paused recovery", self.cli("approve", asks, status=2))
        self.cli("recovery", "resume")
        self.wait(lambda: self.actions()["asks"]["state"] == "awaiting_approval")
        self.assertIn("applied", self.cli("approve", asks))
        self.assertIn("--no-hook", self.cli("undo", asks, status=2))
        self.assertIn("is running", self.cli("undo", actions["hangs"]["id"], status=2))
        self.assertIn("no such port", self.cli("approve", actions["fails"]["id"], status=1))
        for words, cause in ((["approve", "nothing"], "no action 'nothing'"),
                             (["silence", "leaf-1"], "did you mean 'leaf-0'"),
                             (["silence", "leaf-0", "--for", "2"], "not a length of time"),
                             (["silence", "leaf-0", "--from", "2020-01-01 00:00"], "has passed"),
                             (["report", "--since", "1h", "--until", "2h"], "before it ends")):
            self.assertIn(cause, self.cli(*words, status=2))
        self.assertEqual(self.analyzer.request("POST", "/v1/recovery/pause", b"",
                                               {"Content-Type": "text/plain"})[0], 415)
        self.assertNotIn("paused", self.ask("recovery"))


class Crashes(RecoveryTest):
    def test_a_call_that_kills_the_analyzer_is_tried_again_under_its_key(self) -> None:
        command = [sys.executable, self.write("recorder.py", RECORDER), str(self.directory)]
        self.write("crashes", "before\nafter\n\nbefore\nafter\n")
        self.set_up(["gpu-01"], [{"name": "drain", "effect": "drain", "command": command,
                                  "undo_command": command}])

        def restart_once_it_dies() -> None:
            self.wait(lambda: self.analyzer.process.poll() is not None)
            self.start_analyzer()

        def kill_once_it_is(state: str) -> None:
            self.wait(lambda: self.actions()["drain"]["state"] == state)
            self.analyzer.process.kill()
            restart_once_it_dies()

        restart_once_it_dies()
        restart_once_it_dies()
        kill_once_it_is("applied")
        self.assertEqual((self.directory / "state").read_text(), "apply")
        action = self.actions()["drain"]["id"]
        self.run_program("fabricscope", "--analyzer", self.analyzer.url, "undo", action)
        restart_once_it_dies()
        restart_once_it_dies()
        kill_once_it_is("undone")
        self.wait(lambda: not self.ask("recovery")["warnings"])
        time.sleep(2)
        self.assertEqual((self.directory / "calls").read_text().splitlines(),
                         [f"{verb} {action}-{call} {when}"
                          for verb, call in (("apply", 1), ("undo", 2))
                          for when in ("before", "after", "whole")])
        self.assertEqual((self.directory / "state").read_text(), "undo")


class WithSlurm(RecoveryTest):
    def test_a_dead_node_is_drained_and_one_in_maintenance_is_silenced(self) -> None:
        self.start_slurm()
        self.call([*self.slurm, "scontrol", "update", "NodeName=n3", "State=DRAIN", "Reason=fans"])
        command = [*self.slurm, program(Spec(), "fabricscope-hook"), "slurm-drain"]
        self.set_up(["n2", "n3"], [{"name": "drain", "effect": "drain", "command": command,
                                    "undo_command": command}],
                    slurm={"command": [*self.slurm, "squeue"], "interval_seconds": 1})

        def states() -> dict[str, str]:
            return {it["target"]["name"]: it.get("guard", it["state"])
                    for it in self.ask("actions")["actions"]}

        def drained() -> str:
            return self.call([*self.slurm, "sinfo", "--noheader", "--states=drain", "--format=%N"])

        self.wait(lambda: states() == {"n2": "applied", "n3": "silenced"})
        self.assertEqual(drained(), "n[2-3]")
        time.sleep(3)
        self.assertEqual([(it["components"], it["source"], len(it["held_back"]))
                          for it in self.ask("silences")["silences"]], [(["n3"], "slurm", 1)])
        open_incident, = self.ask("status")["open_incidents"]
        self.assertIn("Undrained n2", self.cli("undo", open_incident["actions"][0]))
        self.assertEqual(drained(), "n3")
