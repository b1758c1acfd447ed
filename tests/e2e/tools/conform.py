"""Judges an OpenAPI description, and values against its schemas. It runs under Debian's Python.

Standard input is {"description": ..., "values": [[SCHEMA, VALUE], ...]}. It prints the problems of
the description, and those of each value. An object may have no field that its schema lacks.
"""

import json
import re
import sys
from pathlib import Path
from typing import Any

from jsonschema import Draft4Validator

OPENAPI_SCHEMA = Path("/usr/share/openapi-specification/schemas/v3.0/schema.json")
_FORMATS = {"date-time": r"^\d{4}-\d\d-\d\dT\d\d:\d\d:\d\d(\.\d+)?Z$",
            "byte": r"^[A-Za-z0-9+/]*={0,2}$"}


def _strict(schema: dict[str, Any]) -> dict[str, Any]:
    """OpenAPI's dialect as plain JSON Schema."""
    plain = dict(schema)
    for key in ("items", "additionalProperties"):
        if isinstance(plain.get(key), dict):
            plain[key] = _strict(plain[key])
    if "properties" in plain:
        plain["properties"] = {name: _strict(it) for name, it in plain["properties"].items()}
        plain["additionalProperties"] = False
    if plain.pop("nullable", False):
        plain["type"] = [plain["type"], "null"]
    if plain.get("format") in _FORMATS:
        plain["pattern"] = _FORMATS[plain["format"]]
    return plain


def _problems(schema: dict[str, Any], value: Any) -> list[str]:
    return [f"{'.'.join(map(str, it.absolute_path))}: {it.message[-300:]}"
            for it in Draft4Validator(schema).iter_errors(value)]


def _dangling_references(description: dict[str, Any]) -> list[str]:
    references = re.findall(r'"\$ref": "#/components/(\w+)/([^"]+)"', json.dumps(description))
    return [f"there is no {kind}/{name}" for kind, name in set(references)
            if name not in description["components"].get(kind, {})]


def main() -> None:
    asked = json.load(sys.stdin)
    description = asked["description"]
    components = {"schemas": {name: _strict(it)
                              for name, it in description["components"]["schemas"].items()}}
    json.dump({"description": _problems(json.loads(OPENAPI_SCHEMA.read_text()), description)
               + _dangling_references(description),
               "values": [_problems({**_strict(schema), "components": components}, value)
                          for schema, value in asked["values"]]}, sys.stdout)


if __name__ == "__main__":
    main()
