"""gNMI messages in protobuf's wire format, by the field numbers of the specification, so that the
tests owe nothing to proto/gnmi.proto."""

import json
import re
import struct
from collections.abc import Iterable, Mapping
from typing import Any

from .protobuf_wire import field, fields_of, varint

SYNC = b"\x18\x01"


def _path(text: str) -> bytes:
    return b"".join(
        field(3, field(1, name) + b"".join(
            field(2, field(1, key) + field(2, value))
            for key, value in re.findall(r"\[(.*?)=(.*?)\]", keys)))
        for name, keys in re.findall(r"([^/\[]+)((?:\[.*?\])*)", text))


def _value(value: object) -> bytes:
    """Bytes go as they are into json_ietf_val, as do lists and mappings once they are JSON."""
    if isinstance(value, float):
        return varint(14 << 3 | 1) + struct.pack("<d", value)
    if isinstance(value, int) and value < 0:
        return field(2, value + 2**64)
    if isinstance(value, (int, str)):
        return field({bool: 4, int: 3, str: 1}[type(value)], value)
    return field(11, value if isinstance(value, bytes)
                 else json.dumps(value, separators=(",", ":")))


def notification(values: Mapping[str, object], prefix: str = "", timestamp: int = 0,
                 deleted: Iterable[str] = ()) -> bytes:
    """A SubscribeResponse with these values, by their paths."""
    return field(1, b"".join([
        field(1, timestamp), field(2, _path(prefix)),
        *(field(4, field(1, _path(path)) + field(3, _value(value)))
          for path, value in values.items()),
        *(field(5, _path(path)) for path in deleted)]))


def _elements(path: bytes) -> list[tuple[str, dict[str, str]]]:
    elements = map(fields_of, fields_of(path)[3])
    return [(element[1][0].decode(),
             {key[1][0].decode(): key[2][0].decode() for key in map(fields_of, element.get(2, []))})
            for element in elements]


def _config_leaf(path: bytes) -> tuple[str, str]:
    interfaces, (interface, keys), config, (leaf, _) = _elements(path)
    assert (interfaces, interface, config) == (("interfaces", {}), "interface", ("config", {}))
    return keys["name"], leaf


def gotten(request: bytes) -> tuple[str, str, int]:
    """The port and the leaf of its config that a GetRequest asks for, and in which encoding."""
    fields = fields_of(request)
    path, = fields[2]
    assert fields[3] == [1], "not a Get of CONFIG"
    return *_config_leaf(path), fields.get(5, [0])[0]


def get_response(port: str, leaf: str, value: object) -> bytes:
    """A SubscribeResponse's update and a GetResponse's notification are both field 1."""
    return notification({f"interfaces/interface[name={port}]/config/{leaf}": value})


def changes_in(request: bytes) -> list[tuple[str, str, Any]]:
    """The port, leaf and value of each part of a SetRequest. None stands for a deletion."""
    fields = fields_of(request)
    assert 3 not in fields, "a replace"
    changes: list[tuple[str, str, Any]] = [
        (*_config_leaf(path), None) for path in fields.get(2, [])]
    for update in map(fields_of, fields.get(4, [])):
        (number, (value,)), = fields_of(update[3][0]).items()
        changes.append((*_config_leaf(update[1][0]), json.loads(value) if number in (10, 11)
                        else bool(value) if number == 4 else value.decode()))
    return changes


def subscribed(request: bytes) -> tuple[str, float]:
    """What a SubscribeRequest asks to have sampled, as "TARGET/a/b" without keys, and how often."""
    subscriptions = fields_of(fields_of(request)[1][0])
    target = fields_of(subscriptions.get(1, [b""])[0]).get(4, [b""])[0]
    subscription, = map(fields_of, subscriptions[2])
    assert subscription[2] == [2] and 5 not in subscriptions, "not a STREAM of SAMPLEs"
    names = [fields_of(element)[1][0] for element in fields_of(subscription[1][0])[3]]
    return b"/".join([target, *names]).decode(), subscription[3][0] / 1e9
