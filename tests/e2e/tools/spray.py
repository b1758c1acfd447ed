"""spray.py COUNT SOURCE DESTINATION...: sends each COUNT packets, every one from another port.

They have DSCP 0 and five bytes of payload.
"""

import socket
import sys
import time

_DISCARD_PORT = 9


def main(count: int, source: str, destinations: list[str]) -> None:
    family = socket.AF_INET6 if ":" in source else socket.AF_INET
    for number in range(count):
        with socket.socket(family, socket.SOCK_DGRAM) as sender:
            sender.bind((source, 20_000 + number))
            for destination in destinations:
                sender.sendto(b"spray", (destination, _DISCARD_PORT))
        time.sleep(0.0005)  # Packets that wait for a neighbour's address have a short queue.


if __name__ == "__main__":
    main(int(sys.argv[1]), sys.argv[2], sys.argv[3:])
