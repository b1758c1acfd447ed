"""An SNMP v2c agent with values of the test's choosing, and ways to go wrong that snmpd has not."""

import bisect
import socket
import threading
import time
from collections.abc import Callable, Mapping

INTEGER, STRING, COUNTER32, GAUGE, TICKS, COUNTER64 = 0x02, 0x04, 0x41, 0x42, 0x43, 0x46
_OID, _SEQUENCE, _RESPONSE, _END_OF_VIEW = 0x06, 0x30, 0xA2, 0x82
TOO_BIG, GENERAL_ERROR = 1, 5

UPTIME = "1.3.6.1.2.1.1.3.0"
IF_TABLE = "1.3.6.1.2.1.2.2.1"
IF_X_TABLE = "1.3.6.1.2.1.31.1.1.1"

Oid = tuple[int, ...]
Value = tuple[int, int | str]


def _wrap(tag: int, body: bytes) -> bytes:
    size = len(body)
    return (bytes([tag, size]) if size < 128 else bytes([tag, 0x82]) + size.to_bytes(2)) + body


def _encode(tag: int, value: int | str) -> bytes:
    if isinstance(value, str):
        return _wrap(tag, value.encode())
    return _wrap(tag, value.to_bytes(value.bit_length() // 8 + 1, signed=True))


def _encode_oid(oid: Oid) -> bytes:
    body = bytearray([40 * oid[0] + oid[1]])
    for number in oid[2:]:
        body += bytes(number >> shift & 0x7F | (0x80 if shift else 0)
                      for shift in (28, 21, 14, 7, 0) if number >> shift or not shift)
    return _wrap(_OID, bytes(body))


def _decode_oid(body: bytes) -> Oid:
    oid, number = list(divmod(body[0], 40)), 0
    for byte in body[1:]:
        number = number << 7 | byte & 0x7F
        if byte < 0x80:
            oid.append(number)
            number = 0
    return tuple(oid)


def _parts(data: bytes) -> list[bytes]:
    parts = []
    while data:
        start = 2 if data[1] < 128 else 2 + data[1] - 128
        end = start + (data[1] if start == 2 else int.from_bytes(data[2:start]))
        parts.append(data[start:end])
        data = data[end:]
    return parts


def interface(index: int, name: str) -> dict[str, Value]:
    """A port that is up at 400 Gb/s, and has counted nothing."""
    return {f"{IF_X_TABLE}.1.{index}": (STRING, name), f"{IF_TABLE}.7.{index}": (INTEGER, 1),
            f"{IF_TABLE}.8.{index}": (INTEGER, 1), f"{IF_X_TABLE}.15.{index}": (GAUGE, 400_000),
            f"{IF_X_TABLE}.6.{index}": (COUNTER64, 0), f"{IF_TABLE}.14.{index}": (COUNTER32, 0)}


class Table:
    """Encoded rows in the order of their OIDs."""

    def __init__(self, values: Mapping[str, Value]) -> None:
        rows = sorted((tuple(map(int, oid.split("."))), value) for oid, value in values.items())
        self.oids = [oid for oid, _ in rows]
        self.rows = [_wrap(_SEQUENCE, _encode_oid(oid) + _encode(*value)) for oid, value in rows]

    def after(self, oid: Oid, count: int) -> list[bytes]:
        start = bisect.bisect_right(self.oids, oid)
        rows = self.rows[start:start + count]
        if len(rows) == count:
            return rows
        last = _encode_oid(self.oids[-1] if rows else oid)
        return [*rows, _wrap(_SEQUENCE, last + _wrap(_END_OF_VIEW, b""))]


class Responder:
    """Answers GETBULK for one variable, whatever the community. A reading, which begins with the
    uptime, sees one table from start to end."""

    def __init__(self, table: Table) -> None:
        self.upcoming = [table]  # one for each reading, of which the last stays
        self.table = table
        # Gives the rows of a reply, or an error status.
        self.answer: Callable[[Oid, int], list[bytes] | int] = (
            lambda oid, count: self.table.after(oid, count))
        self.spoil: Callable[[bytes], bytes | None] = lambda reply: reply
        self.readings_at: list[float] = []
        self._socket = socket.socket(type=socket.SOCK_DGRAM)
        self._socket.bind(("127.0.0.1", 0))
        self.address = f"127.0.0.1:{self._socket.getsockname()[1]}"
        self._thread = threading.Thread(target=self._serve)
        self._thread.start()

    def close(self) -> None:
        self._socket.sendto(b"", self._socket.getsockname())
        self._thread.join()
        self._socket.close()

    def _serve(self) -> None:
        while (received := self._socket.recvfrom(2048))[0]:
            if reply := self.spoil(self._reply(received[0])):
                self._socket.sendto(reply, received[1])

    def _reply(self, request: bytes) -> bytes:
        _, community, pdu = _parts(_parts(request)[0])
        request_id, _, count, variables = _parts(pdu)
        oid = _decode_oid(_parts(_parts(variables)[0])[0])
        if oid == (1, 3, 6, 1, 2, 1, 1, 3):
            self.readings_at.append(time.monotonic())
            self.table = self.upcoming.pop(0) if len(self.upcoming) > 1 else self.upcoming[0]
        rows = self.answer(oid, int.from_bytes(count))
        status, body = (rows, b"") if isinstance(rows, int) else (0, b"".join(rows))
        return _wrap(_SEQUENCE, _encode(INTEGER, 1) + _wrap(STRING, community) + _wrap(
            _RESPONSE, _wrap(INTEGER, request_id) + _encode(INTEGER, status) + _encode(INTEGER, 0)
            + _wrap(_SEQUENCE, body)))
