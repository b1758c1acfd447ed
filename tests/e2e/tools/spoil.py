"""spoil.py INTERFACE PORT short|stray|replayed|altered: sends a host bad packets.

It runs on a lab's IPv4 leaf, and copies real packets to the host at INTERFACE as they pass, so it
needs to know nothing of their format.
"""

import itertools
import socket
import struct
import sys
import time

_ETHERNET_BYTES = 14
_HEADER_BYTES = _ETHERNET_BYTES + 20 + 8
_ETH_P_ALL = 0x0003
_SAMPLES = 8
_ALTERED_BYTES = 32


def _sample(tap: socket.socket, port: int) -> list[bytes]:
    frames = (frame for frame, address in (tap.recvfrom(65536) for _ in range(10_000))
              if address[2] == socket.PACKET_OUTGOING and frame[12:14] == b"\x08\x00"
              and frame[23] == socket.IPPROTO_UDP and frame[36:38] == port.to_bytes(2, "big")
              and frame[22] > 8)  # not a trace
    return list(itertools.islice(frames, _SAMPLES))


def _spoil(payload: bytes, how: str) -> list[bytes]:
    if how == "short":
        return [payload[:length] for length in (4, 8, 12)]
    if how == "stray":
        return [b"This is not a probe. " * 10]
    if how == "replayed":
        return [payload]
    return [payload[:at] + bytes([payload[at] ^ 0x40]) + payload[at + 1:]
            for at in range(_ALTERED_BYTES)]


def _with_payload(frame: bytes, payload: bytes) -> bytes:
    ip = bytearray(frame[_ETHERNET_BYTES:_ETHERNET_BYTES + 20])
    ip[2:4] = struct.pack("!H", 28 + len(payload))
    ip[10:12] = bytes(2)
    ip[10:12] = struct.pack("!H", -sum(struct.unpack("!10H", ip)) % 0xFFFF)
    # Over IPv4 a UDP checksum of zero means none.
    udp = frame[34:38] + struct.pack("!HH", 8 + len(payload), 0)
    return frame[:_ETHERNET_BYTES] + ip + udp + payload


def main(interface: str, port: int, how: str) -> None:
    with socket.socket(socket.AF_PACKET, socket.SOCK_RAW, 0) as tap:
        tap.bind((interface, _ETH_P_ALL))
        tap.settimeout(5)
        sent = 0
        for frame in _sample(tap, port):
            for payload in _spoil(frame[_HEADER_BYTES:], how):
                tap.send(_with_payload(frame, payload))
                sent += 1
                time.sleep(0.002)  # An overrun would hide packets from the count.
    print(sent)


if __name__ == "__main__":
    main(sys.argv[1], int(sys.argv[2]), sys.argv[3])
