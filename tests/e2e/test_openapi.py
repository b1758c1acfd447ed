"""The API's description is current and valid, and has the routes and refusals of the daemons."""

import copy
import json
import re
import shutil
import subprocess
import sys
from collections.abc import Sequence

from .openapi import (DESCRIPTION, JSON, OPERATIONS, ROOT, TEXT, Operation, Reply, judge,
                      problems_of)
from .programs import DAEMONS, Daemon, ProgramTest
from .secured import SecuredTest, Shown

Route = tuple[str, str]


def _takes(route: Route, method: str, path: str) -> bool:
    is_prefix = len(route[1]) > 1 and route[1].endswith("/")
    return route[0] == method and (path.startswith(route[1]) if is_prefix else path == route[1])


def _undescribed(role: str) -> list[Route]:
    return [tuple(route.split()) for it in DESCRIPTION["x-undescribed-routes"]
            if role in it["tags"] for route in it["routes"]]


def _drift(served: Sequence[Route], described: Sequence[Route],
           undescribed: Sequence[Route]) -> list[str]:
    return [*(f"{' '.join(route)} is served and not in proto/openapi/routes.py" for route in served
              if not any(_takes(route, *it) for it in described)
              and not any(_takes(it, *route) for it in undescribed)),
            *(f"{' '.join(it)} is in proto/openapi/routes.py and not served"
              for it in (*described, *undescribed)
              if not any(_takes(route, *it) or it in undescribed and _takes(it, *route)
                         for route in served))]


class Description(ProgramTest):
    def generate(self, *arguments: str) -> "subprocess.CompletedProcess[str]":
        return subprocess.run([sys.executable, "-B", ROOT / "proto/openapi/generate.py", "--check",
                               *arguments], capture_output=True, text=True)

    def test_it_is_current_and_a_new_field_would_show(self) -> None:
        done = self.generate()
        self.assertEqual(done.returncode, 0, done.stdout + done.stderr)

        shutil.copytree(ROOT / "proto", self.directory / "proto")
        shutil.copy(ROOT / "CMakeLists.txt", self.directory)
        (self.directory / "docs").mkdir()
        self.write("docs/openapi.json", TEXT)
        self.write("proto/api.proto", (ROOT / "proto/api.proto").read_text().replace(
            "message Status {", "message Status {\n  bool sunny = 999;  // outside"))
        done = self.generate("--root", str(self.directory))
        self.assertEqual(done.returncode, 1, done.stderr)
        self.assertIn('"sunny": {"type": "boolean", "description": "outside"}', done.stdout)

    def test_it_is_valid_openapi_and_its_examples_fit(self) -> None:
        examples = [(it["schema"], it["example"]) for operation in OPERATIONS
                    for it in (*operation.parameters, operation.body or {}) if "example" in it]
        self.assertEqual(judge(examples), {"description": [], "values": [[]] * len(examples)})

        broken = copy.deepcopy(DESCRIPTION)
        del broken["paths"]["/v1/status"]["get"]["responses"]
        del broken["components"]["schemas"]["Suspect"]
        self.assertEqual(len(judge([], broken)["description"]), 2)

    def test_the_daemons_have_its_routes_and_no_others(self) -> None:
        config = self.write("debug.yaml", "log_level: debug\n")
        for role in DAEMONS:
            with self.subTest(role):
                daemon = self.start(role, "--config", config)
                served = re.findall(r"serving ([A-Z]+) (/\S*)",
                                    (self.directory / f"{role}.log").read_text())
                described = [(it.method, it.path) for it in OPERATIONS if role in it.daemons]
                others = _undescribed(role)
                self.assertEqual(_drift(served, described, others), [])
                self.assertEqual(len(_drift([*served, ("PUT", "/metrics")], described, others)), 1)
                self.assertEqual(len(_drift(served, [*described, ("GET", "/v2")], others)), 1)
                for method, prefix in served:
                    if method == "POST" and prefix.endswith("/"):
                        self.expect_verbs(daemon, prefix, [
                            it[1] for it in described if _takes((method, prefix), *it)])

    def expect_verbs(self, daemon: Daemon, prefix: str, paths: list[str]) -> None:
        """One handler takes all below a prefix, and its refusal lists what it knows."""
        status, body = daemon.request("POST", prefix + "x/x", b"{}", {"Content-Type": JSON})
        self.assertEqual(status, 404, prefix)
        listed = re.split(r" takes? ", json.loads(body)["error"])[-1]
        self.assertEqual({it.rpartition("/")[2] for it in re.split(r", | or ", listed)},
                         {it.rpartition("/")[2] for it in paths}, prefix)

    def test_it_has_the_routes_of_the_manual_and_the_parameters_of_the_source(self) -> None:
        def shape(method: str, path: str) -> Route:
            return method, re.sub(r"{\w+}", "ID", path)
        known = {shape(it.method, it.path) for it in OPERATIONS} | {*_undescribed("collector")}
        told = {route for page in (ROOT / "docs").glob("*.md")
                for route in re.findall(r"`(GET|POST) (/v1/[\w./-]+)", page.read_text())}
        self.assertGreater(len(told), 30)
        self.assertEqual(told - known, set())

        read = {name for file in (ROOT / "analyzer").rglob("*.cc") for name in re.findall(
            r'(?:\.parameter|query\.contains)\("(\w+)"', file.read_text())}
        self.assertGreater(len(read), 10)
        self.assertEqual(
            read - {it["name"] for operation in OPERATIONS for it in operation.parameters}, set())


class Refusals(SecuredTest):
    def ask(self, daemon: Daemon, operation: Operation, shown: Shown, given: dict | None = None,
            body: str | None = None, content_type: str = JSON) -> int:
        headers = {"Content-Type": content_type}
        if shown.token:
            headers["Authorization"] = f"Bearer {shown.token}"
        if body is None and operation.body:
            body = json.dumps(operation.body["example"])
        connection = self.connect(daemon, shown)
        try:
            connection.request(operation.method, operation.target(given or {}), body, headers)
            response = connection.getresponse()
            self.replies.append(Reply(operation, response.status, response.read().decode(),
                                      response.headers["Content-Type"]))
        finally:
            connection.close()
        return response.status

    def test_credentials_and_bad_input_are_refused_as_described(self) -> None:
        self.replies: list[Reply] = []
        self.start_collector()
        daemons = {"collector": self.collector, "analyzer": self.start_analyzer()}
        self.assertEqual(self.call(self.analyzer, "GET", "/v1/openapi.json", self.reader),
                         (200, TEXT))
        for operation in OPERATIONS:
            for role in daemons.keys() & operation.daemons:
                with self.subTest(f"{operation} on the {role}"):
                    self.try_credentials(daemons[role], operation)
                    self.try_bad_input(daemons[role], operation)
                    # Agents enrol only where there are credentials, which the lab's test lacks.
                    if operation.path.startswith("/v1/agents"):
                        self.assertEqual(self.ask(daemons[role], operation, self.admin), 200)
        self.assertEqual(problems_of(self.replies), [])

    def try_credentials(self, daemon: Daemon, operation: Operation) -> None:
        is_open = operation.described.get("security") == []
        self.assertEqual(self.ask(daemon, operation, Shown()), 200 if is_open else 401)
        self.assertEqual(self.ask(daemon, operation, self.reader) == 403,
                         "403" in operation.described["responses"])

    def try_bad_input(self, daemon: Daemon, operation: Operation) -> None:
        for parameter in operation.parameters:
            schema = parameter["schema"]
            wrong = [schema["minimum"] - 1, schema["maximum"] + 1] if "minimum" in schema else []
            for value in wrong + ["nonsense"] * ("enum" in schema):
                self.assertEqual(self.ask(daemon, operation, self.admin,
                                          {parameter["name"]: value}), 400, parameter["name"])
            if "maximum" in schema:
                self.assertNotEqual(self.ask(daemon, operation, self.admin,
                                             {parameter["name"]: schema["maximum"]}), 400)
            self.ask(daemon, operation, self.admin, {parameter["name"]: "nonsense"})
        if operation.body:
            self.assertEqual(self.ask(daemon, operation, self.admin, body='{"nonsense": 1}'), 400)
            self.assertEqual(
                self.ask(daemon, operation, self.admin, body="{", content_type="text/plain"),
                415 if "415" in operation.described["responses"] else 400)
