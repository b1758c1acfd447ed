"""queue_drops.py OID: answers for ifOutDiscards in snmpd's pass_persist protocol.

A switch counts there what its queues drop. Linux keeps those drops with the qdisc, where snmpd does
not look.
"""

import json
import socket
import subprocess
import sys
import time
from pathlib import Path

# One walk of the column sees one moment.
_FRESH_S = 0.5


class Discards:
    def __init__(self) -> None:
        self._by_index: dict[int, int] = {}
        self._read_at = -_FRESH_S
        self._in_qdisc: dict[str, int] = {}
        self._in_past_qdiscs: dict[str, int] = {}

    def by_index(self) -> dict[int, int]:
        if time.monotonic() - self._read_at >= _FRESH_S:
            qdiscs = json.loads(subprocess.check_output(["tc", "-json", "-stats", "qdisc"]))
            drops = {it["dev"]: it["drops"] for it in qdiscs if it.get("root")}
            self._by_index = {index: self._count(name, drops.get(name, 0))
                              for index, name in socket.if_nameindex()}
            self._read_at = time.monotonic()
        return self._by_index

    def _count(self, name: str, in_qdisc: int) -> int:
        # A count goes with its qdisc, and a port's must not go back.
        before, past = self._in_qdisc.get(name, 0), self._in_past_qdiscs.get(name, 0)
        if in_qdisc < before:
            past += before
        self._in_qdisc[name], self._in_past_qdiscs[name] = in_qdisc, past
        in_driver = int(Path("/sys/class/net", name, "statistics/tx_dropped").read_text())
        return (in_driver + in_qdisc + past) % 2**32


def _numbers(oid: str) -> list[int]:
    return [int(number) for number in oid.strip().split(".") if number]


def main(column: str) -> None:
    discards = Discards()
    while command := sys.stdin.readline().strip():
        if command == "PING":
            print("PONG", flush=True)
            continue
        asked = _numbers(sys.stdin.readline())
        reply = "NONE"
        for index, count in sorted(discards.by_index().items()):
            row = [*_numbers(column), index]
            if row > asked if command == "getnext" else row == asked:
                reply = f"{column}.{index}\ncounter\n{count}"
                break
        print(reply, flush=True)


if __name__ == "__main__":
    main(sys.argv[1])
