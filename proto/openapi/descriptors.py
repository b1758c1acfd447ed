"""The messages of the .proto files and their comments, as protoc reads them."""

import subprocess
import tempfile
from collections import defaultdict
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path

# By their numbers in descriptor.proto, from 1.
_TYPES = ("double", "float", "int64", "uint64", "int32", "fixed64", "fixed32", "bool", "string",
          "group", "message", "bytes", "uint32", "enum", "sfixed32", "sfixed64", "sint32", "sint64")
_REPEATED = 3

_Path = tuple[int, ...]


@dataclass(frozen=True)
class Field:
    name: str
    type: str
    type_name: str  # of a message or an enum, with its package
    repeated: bool
    optional: bool  # or one of a oneof
    comment: str
    number: int
    oneof: str  # its name, or empty


@dataclass(frozen=True)
class Message:
    fields: list[Field]
    is_map_entry: bool
    comment: str


@dataclass(frozen=True)
class Definitions:
    messages: dict[str, Message]
    enums: dict[str, dict[str, int]]


def _varint(data: bytes, at: int) -> tuple[int, int]:
    value = shift = 0
    while data[at] & 0x80:
        value |= (data[at] & 0x7F) << shift
        shift, at = shift + 7, at + 1
    return value | data[at] << shift, at + 1


class _Wire:
    """An encoded message, by field number. Descriptors hold only varints and bytes."""

    def __init__(self, data: bytes) -> None:
        self.numbers: dict[int, int] = {}
        self._bytes: dict[int, list[bytes]] = defaultdict(list)
        at = 0
        while at < len(data):
            key, at = _varint(data, at)
            value, at = _varint(data, at)
            if key & 7 == 0:
                self.numbers[key >> 3] = value
            elif key & 7 == 2:
                self._bytes[key >> 3].append(data[at:at + value])
                at += value
            else:
                raise ValueError(f"a descriptor has a field of wire type {key & 7}")

    def text(self, number: int) -> str:
        return b"".join(self._bytes[number]).decode()

    def children(self, number: int) -> list["_Wire"]:
        return [_Wire(it) for it in self._bytes[number]]

    def packed(self, number: int) -> Iterator[int]:
        data, at = b"".join(self._bytes[number]), 0
        while at < len(data):
            value, at = _varint(data, at)
            yield value


def _comments(file: _Wire) -> dict[_Path, str]:
    return {tuple(it.packed(1)): " ".join(f"{it.text(3)} {it.text(4)}".split())
            for info in file.children(9) for it in info.children(1)}


def _add_enums(scope: str, enums: list[_Wire], found: Definitions) -> None:
    for enum in enums:
        found.enums[f"{scope}.{enum.text(1)}"] = {it.text(1): it.numbers[2]
                                                  for it in enum.children(2)}


def _add_message(scope: str, message: _Wire, path: _Path, comments: dict[_Path, str],
                 found: Definitions) -> None:
    name = f"{scope}.{message.text(1)}"
    oneofs = dict(enumerate(it.text(1) for it in message.children(8)))
    fields = [Field(it.text(1), _TYPES[it.numbers[5] - 1], it.text(6).lstrip("."),
                    it.numbers[4] == _REPEATED, 9 in it.numbers, comments.get((*path, 2, at), ""),
                    it.numbers[3], oneofs.get(it.numbers.get(9, -1), ""))
              for at, it in enumerate(message.children(2))]
    is_map_entry = any(options.numbers.get(7) for options in message.children(7))
    found.messages[name] = Message(fields, is_map_entry, comments.get(path, ""))
    for at, nested in enumerate(message.children(3)):
        _add_message(name, nested, (*path, 3, at), comments, found)
    _add_enums(name, message.children(4), found)


def read_definitions(root: Path) -> Definitions:
    with tempfile.TemporaryDirectory() as folder:
        output = Path(folder) / "descriptors"
        subprocess.run(["protoc", f"--proto_path={root}", "--include_source_info",
                        f"--descriptor_set_out={output}", *sorted(root.glob("proto/*.proto"))],
                       check=True)
        files = _Wire(output.read_bytes()).children(1)
    found = Definitions({}, {})
    for file in files:
        comments = _comments(file)
        for at, message in enumerate(file.children(4)):
            _add_message(file.text(2), message, (4, at), comments, found)
        _add_enums(file.text(2), file.children(5), found)
    return found
