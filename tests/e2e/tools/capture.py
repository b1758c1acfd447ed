"""capture.py INTERFACE SECONDS: prints the UDP packets that arrive, one JSON object each."""

import json
import socket
import struct
import sys
import time
from collections.abc import Iterator
from ipaddress import ip_address
from typing import Any

_ETH_P_ALL = 0x0003
_ETH_P_IP = 0x0800
_ETH_P_IPV6 = 0x86DD
_MAX_PACKETS = 20_000
ETHERNET_BYTES = 14
UDP_BYTES = 8


def arrivals(interface: str, seconds: float) -> Iterator[tuple[bytes, dict[str, Any]]]:
    """Each UDP frame with its headers decoded."""
    # Protocol 0 hears nothing until it is bound, so no other interface's frame slips in.
    with socket.socket(socket.AF_PACKET, socket.SOCK_RAW, 0) as tap:
        tap.bind((interface, _ETH_P_ALL))
        deadline = time.monotonic() + seconds
        for _ in range(_MAX_PACKETS):
            if (left := deadline - time.monotonic()) <= 0:
                return
            tap.settimeout(left)
            try:
                frame, (_, protocol, direction, *_) = tap.recvfrom(65536)
            except TimeoutError:
                return
            headers = _decode(protocol, frame[ETHERNET_BYTES:])
            if headers and direction != socket.PACKET_OUTGOING:
                yield frame, headers


def _decode(protocol: int, packet: bytes) -> dict[str, Any] | None:
    if protocol == _ETH_P_IP and packet[9] == socket.IPPROTO_UDP:
        traffic_class, hop_limit = packet[1], packet[8]
        source, destination = packet[12:16], packet[16:20]
        udp = packet[4 * (packet[0] & 0xF):]
    elif protocol == _ETH_P_IPV6 and packet[6] == socket.IPPROTO_UDP:
        traffic_class, hop_limit = int.from_bytes(packet[:2], "big") >> 4 & 0xFF, packet[7]
        source, destination = packet[8:24], packet[24:40]
        udp = packet[40:]
    else:
        return None
    source_port, destination_port = struct.unpack_from("!HH", udp)
    payload = udp[UDP_BYTES:]
    return {"source": str(ip_address(source)), "destination": str(ip_address(destination)),
            "source_port": source_port, "destination_port": destination_port,
            "traffic_class": traffic_class, "hop_limit": hop_limit, "payload_bytes": len(payload),
            "first_byte": payload[0] if payload else None}


if __name__ == "__main__":
    for _, decoded in arrivals(sys.argv[1], float(sys.argv[2])):
        print(json.dumps(decoded))
