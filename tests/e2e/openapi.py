"""The API's description: its operations, their examples, and whether replies conform to it."""

import json
import subprocess
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from urllib.parse import quote, urlencode

from fabriclab.lab import Json

from .poller import lacking

ROOT = Path(__file__).resolve().parents[2]
TEXT = (ROOT / "docs" / "openapi.json").read_text()
DESCRIPTION = json.loads(TEXT)
JSON = "application/json"


@dataclass(frozen=True)
class Operation:
    method: str
    path: str
    described: Json

    def __str__(self) -> str:
        return f"{self.method} {self.path}"

    @property
    def daemons(self) -> list[str]:
        return list(self.described["tags"])

    @property
    def parameters(self) -> list[Json]:
        return list(self.described.get("parameters", []))

    @property
    def body(self) -> Json | None:
        """Its schema and its example."""
        return self.described.get("requestBody", {}).get("content", {}).get(JSON)

    def target(self, given: Mapping[str, object]) -> str:
        """What is required and not given is as in the examples."""
        path, query = self.path, {}
        for it in self.parameters:
            value = given.get(it["name"], it.get("example") if it["required"] else None)
            if it["in"] == "path":
                path = path.replace(f"{{{it['name']}}}", quote(str(value), safe=""))
            elif value is not None:
                query[it["name"]] = value
        return f"{path}?{urlencode(query, quote_via=quote)}" if query else path

    def examples(self, ids: Mapping[str, str]) -> list[str]:
        """The least target, and one more for each optional parameter that has an example."""
        own = {it["name"]: ids[it["name"]] for it in self.parameters if it["name"] in ids}
        needed = {it["name"]: own[it["name"]] for it in self.parameters
                  if it["required"] and it["name"] in own}
        return [self.target(needed),
                *(self.target({**needed, it["name"]: own.get(it["name"], it["example"])})
                  for it in self.parameters if not it["required"] and "example" in it)]


OPERATIONS = [Operation(method.upper(), path, described)
              for path, item in DESCRIPTION["paths"].items() for method, described in item.items()]


@dataclass(frozen=True)
class Reply:
    operation: Operation
    status: int
    body: str
    content_type: str | None = None  # where the client tells it


def judge(values: Sequence[tuple[Json, object]], description: Json = DESCRIPTION) -> Json:
    for needed in ("/usr/lib/python3/dist-packages/jsonschema", "/usr/share/openapi-specification"):
        if not Path(needed).exists():
            lacking("missing python3-jsonschema or openapi-specification; run "
                    "`deploy/packages api`")
    done = subprocess.run(
        ["/usr/bin/python3", "-I", "-B", Path(__file__).with_name("tools") / "conform.py"],
        input=json.dumps({"description": description, "values": values}), stdout=subprocess.PIPE,
        text=True, check=True)
    return dict(json.loads(done.stdout))


def problems_of(replies: Sequence[Reply]) -> list[str]:
    """A status must be described by its number: the default does not count."""
    problems, labels, values = [], [], []
    for reply in replies:
        label = f"{reply.operation} ({reply.status})"
        content = reply.operation.described["responses"].get(str(reply.status), {}).get("content")
        if not content:
            problems.append(f"{label}: that status is not described: {reply.body}")
            continue
        media = (reply.content_type or next(iter(content))).partition(";")[0]
        if media not in content:
            problems.append(f"{label}: {media} is not described")
            continue
        labels.append(label)
        values.append((content[media]["schema"],
                       json.loads(reply.body) if media == JSON else reply.body))
    return problems + [f"{label}: {problem}"
                       for label, found in zip(labels, judge(values)["values"])
                       for problem in found]
