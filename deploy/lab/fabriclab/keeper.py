"""Keeps a lab up between commands, and relays their calls to it.

It listens on an abstract socket, which has no file and vanishes with the process.
"""

import errno
import json
import os
import re
import select
import socket
import struct
import threading
from contextlib import suppress

from .channel import Channel
from .errors import LabError, UsageError

# The supervisor bounds each call; this only outlasts the longest.
_RELAY_TIMEOUT_S = 24 * 3600


def claim(name: str) -> socket.socket:
    listener = socket.socket(socket.AF_UNIX)
    try:
        listener.bind(_address(name))
    except OSError as error:
        listener.close()
        if error.errno == errno.EADDRINUSE:
            raise UsageError(f"the lab {name!r} is already up; take it down, or choose another "
                             "--name") from None
        raise
    listener.listen()
    return listener


def serve(listener: socket.socket, bed: Channel) -> None:
    """Returns when a client asks for `down` or the bed ends."""
    threading.Thread(target=_accept, args=(listener, bed), daemon=True).start()
    bed.closed.wait()


def connect(name: str) -> Channel:
    connection = socket.socket(socket.AF_UNIX)
    if connection.connect_ex(_address(name)) != 0 or not _is_same_user(connection):
        connection.close()
        raise LabError(f"the lab {name!r} is not up; start it with `lab up` or `lab vm up`")
    return Channel(connection)


def take_down(name: str) -> None:
    """Returns once nothing of the lab is left."""
    channel = connect(name)
    keeper = os.pidfd_open(channel.call("down", {}))
    try:
        channel.close()
        # A process's descriptor turns readable when it has exited.
        if not select.select([keeper], [], [], 60)[0]:
            raise LabError(f"the lab {name!r} is still going down after 60 s")
    finally:
        os.close(keeper)


def _address(name: str) -> str:
    if not re.fullmatch(r"[A-Za-z0-9_.-]{1,40}", name):
        raise UsageError(f"--name is {name!r}; use up to 40 letters, digits, '_', '.' or '-'")
    return f"\0fabricscope-lab/{os.geteuid()}/{name}"


def _is_same_user(connection: socket.socket) -> bool:
    """An abstract socket has no permissions, and a client can run commands as the lab's owner."""
    layout = struct.Struct("iII")
    _, uid, _ = layout.unpack(
        connection.getsockopt(socket.SOL_SOCKET, socket.SO_PEERCRED, layout.size))
    return bool(uid == os.geteuid())


def _accept(listener: socket.socket, bed: Channel) -> None:
    while True:
        connection, _ = listener.accept()
        if _is_same_user(connection):
            threading.Thread(target=_relay, args=(connection, bed), daemon=True).start()
        else:
            connection.close()


def _relay(connection: socket.socket, bed: Channel) -> None:
    going_down = False
    with suppress(ConnectionError), connection, connection.makefile("rb") as lines:
        for line in lines:
            request = json.loads(line)
            reply = {"id": request["id"]}
            if request["operation"] == "down":
                # Wait for the client to hang up, so that it can first get hold of this process.
                going_down = True
                reply["result"] = os.getpid()
            else:
                try:
                    reply["result"] = bed.call(request["operation"], request["arguments"],
                                               _RELAY_TIMEOUT_S)
                except LabError as error:
                    reply["error"] = str(error)
            connection.sendall(json.dumps(reply).encode() + b"\n")
    if going_down:
        bed.close()
