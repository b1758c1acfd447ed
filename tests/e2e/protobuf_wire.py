"""Protobuf's wire format, as far as the tests' own servers need it."""

from typing import Any


def varint(number: int) -> bytes:
    encoded = bytearray()
    while number >= 0x80:
        encoded.append(number & 0x7F | 0x80)
        number >>= 7
    return bytes([*encoded, number])


def field(number: int, value: int | str | bytes) -> bytes:
    if isinstance(value, int):
        return varint(number << 3) + varint(value)
    body = value.encode() if isinstance(value, str) else value
    return varint(number << 3 | 2) + varint(len(body)) + body


def fields_of(message: bytes) -> dict[int, list[Any]]:
    def take() -> int:
        nonlocal message
        size = next(at for at, byte in enumerate(message) if byte < 0x80) + 1
        digits, message = message[:size], message[size:]
        return sum((byte & 0x7F) << 7 * at for at, byte in enumerate(digits))

    fields: dict[int, list[Any]] = {}
    while message:
        tag, number = take(), take()
        fields.setdefault(tag >> 3, []).append(message[:number] if tag & 7 else number)
        message = message[number if tag & 7 else 0:]
    return fields
