"""load.py INTERFACE ADDRESS BITS_PER_SECOND SECONDS: background traffic for one cable.

The packets leave at random moments, as those of many senders would, so that a full queue drops
every flow alike.
"""

import random
import socket
import sys
import time
from contextlib import suppress

# Few large packets cost less CPU than many small ones. They fit the lab's MTU.
_PAYLOAD_BYTES = 4000
_DISCARD_PORT = 9


def main(interface: str, address: str, bits_per_second: float, seconds: float) -> None:
    per_second = bits_per_second / 8 / _PAYLOAD_BYTES
    sender = socket.socket(socket.AF_INET6 if ":" in address else socket.AF_INET, socket.SOCK_DGRAM)
    sender.setsockopt(socket.SOL_SOCKET, socket.SO_BINDTODEVICE, interface.encode())
    due = time.monotonic()
    end = due + seconds
    for _ in range(round(per_second * seconds)):
        # After a stall, catching up would be one burst that only the load itself meets.
        due = max(due, time.monotonic() - 0.05) + random.expovariate(per_second)
        if due > end:
            break
        time.sleep(max(0, due - time.monotonic()))
        with suppress(OSError):  # The cable is down.
            sender.sendto(bytes(_PAYLOAD_BYTES), (address, _DISCARD_PORT))


if __name__ == "__main__":
    main(sys.argv[1], sys.argv[2], float(sys.argv[3]), float(sys.argv[4]))
