#!/usr/bin/env python3
"""Writes docs/openapi.json from the table in routes.py and the .proto files."""

import argparse
import difflib
import json
import re
import subprocess
import sys
from pathlib import Path

from descriptors import read_definitions
from route import DAEMONS, Parameter, Route
from routes import ROUTES, UNDESCRIBED
from schemas import Json, Schemas

_ROOT = Path(__file__).resolve().parents[2]
_PORTS = {"collector": 7410, "analyzer": 7411, "agent": 7412}
_JSON = "application/json"
_PROTOBUF = {"application/x-protobuf": {"schema": {"type": "string", "format": "binary"}}}
_INTRODUCTION = (
    "The routes of the analyzer, and those of the collector and the agent that are for users. "
    "Each operation's tags and servers say which daemons have it.\n\n"
    "Replies are JSON unless the request has `Accept: application/x-protobuf`. Empty lists and "
    "zeros are present, a value that is not known is left out, and later versions may add fields. "
    "A body is read as protobuf unless it has `Content-Type: application/json`. "
    "HEAD works wherever GET does.")
_SECURITY_SCHEMES = {"token": {
    "type": "http", "scheme": "bearer",
    "description": "A read token for GET, and an admin token for all. A daemon that has been "
                   "given neither credentials nor a token file asks for none. A browser may "
                   "give the token as the password of HTTP Basic."}}
_OTHER_REFUSAL = ("Any other refusal: 400 for what is not valid HTTP, 404 or 405 for a wrong "
                  "route, 413 or 431 for a request that is too large, and 500 for a failure of "
                  "the daemon's own")


def _server(daemon: str) -> Json:
    return {"url": "{scheme}://{address}", "description": f"The {daemon}", "variables": {
        "scheme": {"default": "http", "enum": ["http"] if daemon == "agent" else ["http", "https"]},
        "address": {"default": f"127.0.0.1:{_PORTS[daemon]}"}}}


def _parameter(parameter: Parameter, path: str) -> Json:
    in_path = f"{{{parameter.name}}}" in path
    schema: Json = {"type": "string"}
    if parameter.within:
        schema = {"type": "integer", "minimum": parameter.within[0], "maximum": parameter.within[1]}
    if parameter.choices:
        schema["enum"] = list(parameter.choices)
    if parameter.default is not None:
        schema["default"] = parameter.default
    described = {"name": parameter.name, "in": "path" if in_path else "query",
                 "description": parameter.description, "required": in_path or parameter.required,
                 "schema": schema}
    return described if parameter.example is None else {**described, "example": parameter.example}


def _responses(route: Route, schemas: Schemas) -> Json:
    if "/" in route.reply:
        content: Json = {
            route.reply: {"schema": {"type": "object" if route.reply == _JSON else "string"}}}
    else:
        content = {_JSON: {"schema": schemas.of(route.reply)},
                   **({} if route.json_only else _PROTOBUF)}
    refusals = dict(route.refusals)
    if route.access == "token":
        refusals[401] = "The token is missing, wrong or expired, or the daemon takes only TLS"
    if route.access == "token" and not route.request.startswith("GET "):
        refusals[403] = "This takes an admin token"
    if route.access == "local":
        refusals[403] = "The request is from another host"
    error = {_JSON: {"schema": schemas.of("Error")}}
    return {"200": {"description": "The answer", "content": content},
            **{str(status): {"description": refusals[status], "content": error}
               for status in sorted(refusals)},
            "default": {"$ref": "#/components/responses/Refusal"}}


def _operation(route: Route, path: str, schemas: Schemas) -> Json:
    missing = set(re.findall(r"{(\w+)}", path)) - {it.name for it in route.parameters}
    if missing:
        raise LookupError(f"{route.request} has no parameter named {missing.pop()}")
    operation: Json = {"operationId": route.name, "summary": route.summary, "tags": list(route.on)}
    if list(route.on) != ["analyzer"]:
        operation["servers"] = [_server(it) for it in route.on]
    if route.access != "token":
        operation["security"] = []
    if route.parameters:
        operation["parameters"] = [_parameter(it, path) for it in route.parameters]
    if route.body:
        operation["requestBody"] = {"required": True, "content": {
            _JSON: {"schema": schemas.of(route.body, request=True), "example": route.example},
            **({} if route.json_only else _PROTOBUF)}}
    return {**operation, "responses": _responses(route, schemas)}


def _version(root: Path) -> str:
    return str(re.findall(r"project\(\w+ VERSION (\S+)", (root / "CMakeLists.txt").read_text())[0])


def describe(root: Path) -> Json:
    schemas = Schemas(read_definitions(root))
    paths: dict[str, Json] = {}
    for route in ROUTES:
        method, path = route.request.split()
        if sum(it.name == route.name or it.request == route.request for it in ROUTES) > 1:
            raise LookupError(f"{route.request} or its name {route.name} is in the table twice")
        paths.setdefault(path, {})[method.lower()] = _operation(route, path, schemas)
    refusal = {"description": _OTHER_REFUSAL, "content": {_JSON: {"schema": schemas.of("Error")}}}
    return {
        "openapi": "3.0.3",
        "info": {"title": "fabricscope", "version": _version(root), "description": _INTRODUCTION,
                 "license": {"name": "Apache-2.0"}},
        "servers": [_server("analyzer")],
        "security": [{"token": []}, {}],
        "tags": [{"name": it, "description": f"Served by fabricscope-{it}"} for it in DAEMONS],
        "paths": paths,
        "x-undescribed-routes": [{"tags": it.on, "routes": it.requests, "reason": it.reason}
                                 for it in UNDESCRIBED],
        "components": {"securitySchemes": _SECURITY_SCHEMES, "responses": {"Refusal": refusal},
                       "schemas": dict(sorted(schemas.by_name.items()))}}


def _dump(value: object, indent: str = "") -> str:
    """What is short stays on one line, so that a change to a field is a change to a line."""
    line = json.dumps(value)
    if not isinstance(value, dict | list) or len(line) <= 160:
        return line
    inner = indent + "  "
    if isinstance(value, list):
        items, brackets = [_dump(it, inner) for it in value], "[]"
    else:
        items, brackets = [f"{json.dumps(k)}: {_dump(it, inner)}" for k, it in value.items()], "{}"
    return f"{brackets[0]}\n{inner}" + f",\n{inner}".join(items) + f"\n{indent}{brackets[1]}"


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--check", action="store_true",
                        help="write nothing, and exit 1 unless the file is current")
    parser.add_argument("--root", type=Path, default=_ROOT, help="the checkout (this one)")
    options = parser.parse_args()
    file = options.root / "docs" / "openapi.json"
    try:
        text = _dump(describe(options.root)) + "\n"
        before = file.read_text() if file.exists() else ""
        if text != before and not options.check:
            file.write_text(text)
    except (LookupError, OSError, subprocess.CalledProcessError) as error:
        print(f"generate.py: {error}", file=sys.stderr)
        return 2
    if text == before or not options.check:
        return 0
    sys.stdout.writelines(difflib.unified_diff(before.splitlines(True), text.splitlines(True), n=1))
    print(f"{file} is out of date; run proto/openapi/generate.py", file=sys.stderr)
    return 1


if __name__ == "__main__":
    sys.exit(main())
