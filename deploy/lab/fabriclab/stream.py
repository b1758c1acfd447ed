"""stream.py send|receive SETTINGS: one flow that switches hash as they do the agents' traces.

Like an RDMA NIC, the sender writes its own UDP header and so holds no port, and keeps a window of
packets in flight. It sends one message after another, and prints the seconds that each took.
"""

import json
import signal
import socket
import struct
import sys
import time
from dataclasses import dataclass

# The receiver's firewall turns packets of this DSCP away from the agent, to RECEIVER_PORT.
DSCP = 10
RECEIVER_PORT = 29600
AGENT_PORT = 7413
_PAYLOAD_BYTES = 4000
_MESSAGE_PACKETS = 256
_WINDOW_PACKETS = 8
_RESEND_AFTER_S = 2
# About 20 Mb/s at most, which leaves the CPU to the daemons.
_PACKET_S = 0.0016


@dataclass(frozen=True)
class Settings:
    source: str
    target: str
    source_port: int
    seconds: float


def send(settings: Settings) -> None:
    wire = socket.socket(socket.AF_INET, socket.SOCK_RAW, socket.IPPROTO_UDP)
    wire.setsockopt(socket.IPPROTO_IP, socket.IP_TOS, DSCP << 2)
    # It is given a copy of every UDP packet that comes in, and reads none.
    wire.setsockopt(socket.SOL_SOCKET, socket.SO_RCVBUF, 1)
    wire.bind((settings.source, 0))
    answers = socket.socket(socket.AF_INET, socket.SOCK_DGRAM)
    answers.bind((settings.source, 0))
    answers.settimeout(_RESEND_AFTER_S)
    packet = struct.pack("!5H", settings.source_port, AGENT_PORT, 8 + _PAYLOAD_BYTES, 0,
                         answers.getsockname()[1]) + bytes(_PAYLOAD_BYTES - 2)
    end = time.monotonic() + settings.seconds
    while (began := time.monotonic()) < end:
        sent = arrived = 0
        while arrived < _MESSAGE_PACKETS and time.monotonic() < end:
            while sent < min(_MESSAGE_PACKETS, arrived + _WINDOW_PACKETS):
                time.sleep(max(0, began + sent * _PACKET_S - time.monotonic()))
                wire.sendto(packet, (settings.target, 0))
                sent += 1
            try:
                answers.recv(1)
                arrived += 1
            except TimeoutError:
                sent = arrived
        if arrived == _MESSAGE_PACKETS:
            print(f"{time.monotonic() - began:.3f}", flush=True)


def receive(settings: Settings) -> None:
    signal.alarm(round(settings.seconds))
    listener = socket.socket(socket.AF_INET, socket.SOCK_DGRAM)
    listener.bind((settings.target, RECEIVER_PORT))
    while True:
        start, (address, _) = listener.recvfrom(2)
        listener.sendto(b"+", (address, int.from_bytes(start, "big")))


if __name__ == "__main__":
    {"send": send, "receive": receive}[sys.argv[1]](Settings(**json.loads(sys.argv[2])))
