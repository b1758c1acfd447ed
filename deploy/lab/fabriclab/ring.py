"""ring.py SETTINGS: one rank of a training job in miniature.

Each step sleeps in place of computing, and then sums a buffer over all ranks by ring all-reduce on
TCP. It knows of fabricscope only what any training loop would: where to post its step times.
"""

import json
import os
import select
import signal
import socket
import sys
import time
from dataclasses import dataclass
from pathlib import Path

# A rank listens on this port, and connects from the next, so that its path can be looked up.
PORT = 29500
_LANE_BYTES = 4
_BUFFER_BYTES = 1 << 20
# Bounds what is in flight, as an RDMA queue pair's window does.
_WINDOW_BYTES = 1 << 16
_TCP_CONGESTION = 13
_CONNECT_TIMEOUT_S = 60
# As PyTorch's watchdog.
_TRANSFER_TIMEOUT_S = 600


@dataclass(frozen=True)
class Settings:
    job: str
    rank: int
    addresses: list[str]  # of each rank's NIC
    agent_url: str
    compute_file: str  # holds the seconds that a step computes for, and may change
    seconds: float


class Ring:
    def __init__(self, rank: int, addresses: list[str]) -> None:
        self._rank = rank
        self._ranks = len(addresses)
        with _bound(addresses[rank], PORT) as listener:
            listener.listen()
            listener.settimeout(_CONNECT_TIMEOUT_S)
            self._next = _connect(addresses[rank], addresses[(rank + 1) % self._ranks])
            self._previous, _ = listener.accept()
        self._next.setblocking(False)

    def all_reduce(self, chunks: list[bytes]) -> list[bytes]:
        """Sums unsigned 32-bit numbers, which must not overflow. There is a chunk for each rank."""
        chunks = list(chunks)
        for turn in range(2 * (self._ranks - 1)):
            received = self._exchange(chunks[(self._rank - turn) % self._ranks])
            at = (self._rank - turn - 1) % self._ranks
            chunks[at] = _add(chunks[at], received) if turn < self._ranks - 1 else received
        return chunks

    def _exchange(self, chunk: bytes) -> bytes:
        received = bytearray(len(chunk))
        to_send, to_fill = memoryview(chunk), memoryview(received)
        while to_send or to_fill:
            readable, writable, _ = select.select([self._previous] if to_fill else [],
                                                  [self._next] if to_send else [], [],
                                                  _TRANSFER_TIMEOUT_S)
            if not readable and not writable:
                raise TimeoutError(f"nothing moved for {_TRANSFER_TIMEOUT_S} s")
            if writable:
                to_send = to_send[self._next.send(to_send):]
            if readable:
                if not (count := self._previous.recv_into(to_fill)):
                    raise ConnectionError("the previous rank has gone")
                to_fill = to_fill[count:]
        return bytes(received)


def _bound(address: str, port: int) -> socket.socket:
    end = socket.socket(socket.AF_INET6 if ":" in address else socket.AF_INET)
    end.setsockopt(socket.SOL_SOCKET, socket.SO_REUSEADDR, 1)
    # With no TIME_WAIT, the next job can have the same ports.
    end.setsockopt(socket.SOL_SOCKET, socket.SO_LINGER, (1).to_bytes(4, sys.byteorder) + bytes(4))
    end.setsockopt(socket.SOL_SOCKET, socket.SO_SNDBUF, _WINDOW_BYTES)
    end.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
    # Every kernel has it, so the job behaves alike whatever the machine's default.
    end.setsockopt(socket.IPPROTO_TCP, _TCP_CONGESTION, b"reno")
    end.bind((address, port))
    return end


def _connect(source: str, target: str) -> socket.socket:
    deadline = time.monotonic() + _CONNECT_TIMEOUT_S
    while True:
        end = _bound(source, PORT + 1)
        end.settimeout(_CONNECT_TIMEOUT_S)
        try:
            end.connect((target, PORT))
            return end
        except ConnectionRefusedError:
            end.close()
            if time.monotonic() > deadline:
                raise
            time.sleep(0.1)


def _add(one: bytes, other: bytes) -> bytes:
    """One long addition does every lane at once."""
    total = int.from_bytes(one, "little") + int.from_bytes(other, "little")
    return total.to_bytes(len(one), "little")


def _gradient(step: int, ranks: int, weight: int) -> list[bytes]:
    lanes = _BUFFER_BYTES // _LANE_BYTES // ranks
    return [((step % 1000 + chunk + 1) * weight).to_bytes(_LANE_BYTES, "little") * lanes
            for chunk in range(ranks)]


def main(settings: Settings) -> None:
    sys.path.append(str(Path(__file__).resolve().parents[2] / "examples"))
    from step_timer import StepTimer

    signal.signal(signal.SIGTERM, lambda *_: sys.exit(0))
    ranks = len(settings.addresses)
    ring = Ring(settings.rank, settings.addresses)
    print(f"process {os.getpid()} has joined the ring", flush=True)
    timer = StepTimer(settings.job, settings.rank, ranks, settings.agent_url)
    end = time.monotonic() + settings.seconds
    step = 0
    try:
        while time.monotonic() < end:
            with timer.step(step):
                time.sleep(float(Path(settings.compute_file).read_text(encoding="ascii")))
                gradient = _gradient(step, ranks, settings.rank + 1)
                with timer.communication():
                    total = ring.all_reduce(gradient)
            if total != _gradient(step, ranks, ranks * (ranks + 1) // 2):
                sys.exit(f"the sum of step {step} is wrong")
            step += 1
    except (ConnectionError, TimeoutError) as error:
        print(f"the ring is broken: {error}")
    finally:
        # The job is being stopped as a whole, and the last word must still get out.
        signal.signal(signal.SIGTERM, signal.SIG_IGN)
        print(f"{step} steps gave the right sum")
        timer.close()


if __name__ == "__main__":
    main(Settings(**json.loads(sys.argv[1])))
