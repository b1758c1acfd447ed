"""JSON schemas of messages, as the daemons print them and as they read them."""

from typing import Any

from descriptors import Definitions, Field

Json = dict[str, Any]

_PACKAGE = "fabricscope."
_LONG: Json = {"type": "string", "format": "int64", "pattern": "^-?[0-9]+$"}
_SCALARS: dict[str, Json] = {
    "double": {"type": "number", "format": "double"},
    "float": {"type": "number", "format": "float"},
    "bool": {"type": "boolean"},
    "string": {"type": "string"},
    "bytes": {"type": "string", "format": "byte"},
    **dict.fromkeys(("int32", "sint32", "sfixed32"), {"type": "integer", "format": "int32"}),
    **dict.fromkeys(("uint32", "fixed32"), {"type": "integer", "format": "int64", "minimum": 0}),
    **dict.fromkeys(("int64", "sint64", "sfixed64"), _LONG),
    **dict.fromkeys(("uint64", "fixed64"), {**_LONG, "format": "uint64", "pattern": "^[0-9]+$"}),
}
_WELL_KNOWN: dict[str, Json] = {
    "google.protobuf.Timestamp": {"type": "string", "format": "date-time"},
    "google.protobuf.Empty": {"type": "object", "properties": {}},
    # The API has it only for a number that may be null.
    "google.protobuf.Value": {"type": "number", "nullable": True},
}


class Schemas:
    """Gathers those that are referred to. A request's are apart: it may leave any field out."""

    def __init__(self, definitions: Definitions) -> None:
        self._definitions = definitions
        self.by_name: dict[str, Json] = {}

    def of(self, message: str, request: bool = False) -> Json:
        """`message` is of the package fabricscope.api, unless it names another."""
        for name in (f"{_PACKAGE}api.{message}", _PACKAGE + message, message):
            if name in self._definitions.messages or name in _WELL_KNOWN:
                return self._refer(name, request)
        raise LookupError(f"no .proto file has the message {message}")

    def _refer(self, full_name: str, request: bool) -> Json:
        if full_name in _WELL_KNOWN:
            return _WELL_KNOWN[full_name]
        name = full_name.removeprefix(_PACKAGE).removeprefix("api.") + ("Body" if request else "")
        if name not in self.by_name:
            message = self._definitions.messages[full_name]
            schema = self.by_name[name] = {"type": "object"}
            if message.comment:
                schema["description"] = message.comment
            schema["properties"] = {it.name: self._property(it, request) for it in message.fields}
            always = [it.name for it in message.fields
                      if it.repeated or not (it.optional or it.type == "message")]
            if request:
                schema["additionalProperties"] = False
            elif always:
                schema["required"] = always
        return {"$ref": f"#/components/schemas/{name}"}

    def _property(self, field: Field, request: bool) -> Json:
        entry = self._definitions.messages.get(field.type_name)
        if entry and entry.is_map_entry:
            schema = {"type": "object",
                      "additionalProperties": self._value(entry.fields[1], request)}
        elif field.repeated:
            schema = {"type": "array", "items": self._value(field, request)}
        else:
            schema = self._value(field, request)
        if not field.comment:
            return schema
        # Whatever stands beside a reference is ignored.
        return {**({"allOf": [schema]} if "$ref" in schema else schema),
                "description": field.comment}

    def _value(self, field: Field, request: bool) -> Json:
        if field.type == "message":
            return self._refer(field.type_name, request)
        if field.type == "enum":
            return {"type": "string", "enum": list(self._definitions.enums[field.type_name])}
        scalar = _SCALARS[field.type]
        if request and "pattern" in scalar:
            return {"oneOf": [{"type": "integer"}, scalar]}
        return scalar
