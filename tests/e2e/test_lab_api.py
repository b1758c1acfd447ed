"""One lab with an incident, a job, a silence and an action: its ticket, and every reply."""

import json
import time
from collections.abc import Callable
from dataclasses import replace

from fabriclab import Fault, Spec
from fabriclab.daemons import TOPOLOGY_FILE
from fabriclab.lab import Json
from fabriclab.supervisor import DIRECTORY

from .openapi import OPERATIONS, Operation, Reply, judge, problems_of
from .scenario import Scenario, tool

_LINK = "leaf-0:swp52->spine-1:swp2"
_RACK = "<b>R{0} $(id) %s"
_JOB = "4711"
# This lab has neither segments nor circuits. Their own tests check these replies.
_OF_OTHER_FABRICS = ("/v1/planes", "/v1/denylist", "/v1/plan/circuits")


class Api(Scenario):
    def test_a_ticket_stands_alone_and_every_reply_is_as_described(self) -> None:
        judge([])
        self.replies: list[Reply] = []
        self.start_racked_lab()
        self.lab.job.start(_JOB)
        self.warm_up()
        self.lab.faults.inject(_LINK, Fault(5))
        action = self.expect("an action awaits approval", lambda: next(
            (it for it in self.lab.query("actions")["actions"]
             if it["state"] == "awaiting_approval"), None), 120)
        self.ids = {"incident": action["incident"]["id"], "action": action["id"], "job": _JOB,
                    "silence": self.lab.query("silence", "gpu-03:eth1")["id"]}
        self.read_the_ticket()

        for method in ("GET", "POST", "GET"):
            for operation in OPERATIONS:
                if operation.method == method:
                    self.call(operation)
        self.note(f"{len(self.replies)} replies to {len(OPERATIONS)} operations")
        self.assertEqual(problems_of(self.replies), [])
        self.spoil_a_reply()
        self.read_the_ticket_after_a_move()

    def start_racked_lab(self) -> None:
        self.start_lab(Spec(recovery="approval", snmp=False), daemons=False)
        sandbox = self.lab.sandbox
        config = json.loads(sandbox.read(f"{DIRECTORY}/analyzer.yaml"))
        config["recovery"]["hooks"][0]["for_seconds"] = 0
        sandbox.write(f"{DIRECTORY}/analyzer.yaml", json.dumps(config))
        self.put_leaf_in(_RACK)
        self.lab.daemons.start_all()
        self.expect_ready("collector")

    def put_leaf_in(self, rack: str) -> None:
        self.lab.sandbox.write(TOPOLOGY_FILE, self.lab.fabric.topology().replace(
            "name: leaf-0,", f"name: leaf-0, rack: {json.dumps(rack)}, position: U40,"))

    def ticket(self) -> Json:
        return self.lab.query("ticket", self.ids["incident"])

    def read_the_ticket(self) -> None:
        outcome = self.lab.cli("ticket", self.ids["incident"][4:8])
        self.assertEqual(outcome.code, 0, outcome.stderr)
        words = " ".join(outcome.stdout.split())
        for phrase in (f"Sending end switch leaf-0, port swp52 Location rack {_RACK}, position U40",
                       "Receiving end switch spine-1, port swp2 Location not known",
                       "Transceiver serial not known", "Treat it as in service", "probes lost",
                       "route traffic off this cable", "HOW TO VERIFY"):
            self.assertIn(phrase, words)
        self.assertRegex(words, r"Began \d{4}-\d\d-\d\d \d\d:\d\d:\d\d UTC")
        outcome = self.lab.cli("ticket", "inc-nothing")
        self.assertEqual((outcome.code, outcome.stdout), (2, ""))
        self.assertIn("no incident 'inc-nothing'", outcome.stderr)

    def read_the_ticket_after_a_move(self) -> None:
        self.put_leaf_in("R2")
        self.expect("the ticket has the move", lambda: self.ticket()["parts"][0]["changes"], 30)
        self.lab.daemons.restart("analyzer")
        self.expect_ready("analyzer")
        part = self.ticket()["parts"][0]
        self.assertEqual([(it["source"], it["rack"]) for it in part["ends"]],
                         [("recorded", _RACK), ("recorded", "")])
        self.assertEqual(part["changes"], ["leaf-0 is now recorded in rack R2, position U40."])

    def call(self, operation: Operation) -> None:
        for target in operation.examples(self.ids):
            for daemon in operation.daemons:
                # An order is not given twice, and these agents do not enrol.
                may_refuse = operation.path in _OF_OTHER_FABRICS or operation.method == "POST" and (
                    daemon != operation.daemons[0] or operation.path.startswith("/v1/agents/"))
                # A hook may still be running.
                deadline = time.monotonic() + (0 if may_refuse else 20)
                while (reply := self.send(operation, daemon, target)).status == 409:
                    if time.monotonic() >= deadline:
                        break
                    time.sleep(0.5)
                self.assertIn(reply.status, (200, 409) if may_refuse else (200,),
                              f"{operation.method} {target} on the {daemon}: {reply.body}")
        if operation.path.endswith("/approve"):
            self.expect("the ticket has the cable out of service",
                        lambda: self.ticket()["parts"][0]["service"] == "out_of_service", 30)

    def send(self, operation: Operation, daemon: str, target: str) -> Reply:
        sandbox = self.lab.sandbox
        address = self.lab.daemons.address("gpu-01" if daemon == "agent" else daemon)
        if operation.method == "GET":
            status, body = sandbox.get(address, target)
        else:
            example = json.dumps((operation.body or {}).get("example", {}))
            status, body = (self.post_on_host(address + target, example) if daemon == "agent"
                            else sandbox.post(address, target, example))
        self.replies.append(Reply(operation, status, body))
        return self.replies[-1]

    def post_on_host(self, target: str, body: str) -> tuple[int, str]:
        return 200, self.lab.sandbox.check(self.lab.namespace("gpu-01"),
                                           tool("post", f"http://{target}"), body)

    def spoil_a_reply(self) -> None:
        """The check can fail."""
        real = next(it for it in self.replies if it.operation.path == "/v1/incidents/{incident}")

        def spoilt(change: Callable[[Json], object]) -> Reply:
            incident = json.loads(real.body)
            change(incident)
            return replace(real, body=json.dumps(incident))
        problems = problems_of([
            replace(real, status=418), replace(real, content_type="text/html"),
            spoilt(lambda it: it["suspects"][0].update(colour="red")),
            spoilt(lambda it: it["evidence"][0].update(sent="12")),
            spoilt(lambda it: it.update(opened_at="yesterday")),
            spoilt(lambda it: it.update(loss_ratio=None)),
            spoilt(lambda it: it.pop("affected_jobs"))])
        causes = ("418", "text/html", "colour", "sent", "opened_at", "loss_ratio", "affected_jobs")
        self.assertEqual(len(problems), len(causes), problems)
        for problem, cause in zip(problems, causes):
            self.assertIn(cause, problem)
