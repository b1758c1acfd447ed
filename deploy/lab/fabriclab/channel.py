"""Calls to a supervisor over a stream socket."""

import itertools
import json
import socket
import threading
from concurrent.futures import Future
from contextlib import suppress
from typing import Any

from .errors import LabError

_GONE = "the lab has gone down"


class Channel:
    """Any number of threads may have calls in flight. All fail once the other end closes."""

    def __init__(self, connection: socket.socket) -> None:
        self.closed = threading.Event()
        self._connection = connection
        self._ids = itertools.count()
        self._pending: dict[int, Future[Any]] = {}
        self._send_lock = threading.Lock()
        threading.Thread(target=self._receive, daemon=True).start()

    def call(self, operation: str, arguments: dict[str, Any], timeout_s: float = 120) -> Any:
        future: Future[Any] = Future()
        with self._send_lock:
            call_id = next(self._ids)
            self._pending[call_id] = future
            if self.closed.is_set():
                raise LabError(_GONE)
            request = {"id": call_id, "operation": operation, "arguments": arguments}
            try:
                self._connection.sendall(json.dumps(request).encode() + b"\n")
            except OSError:
                raise LabError(_GONE) from None
        try:
            return future.result(timeout_s)
        except TimeoutError:
            raise LabError(f"the lab did not answer within {timeout_s:.0f} s") from None

    def close(self) -> None:
        with suppress(OSError):
            self._connection.shutdown(socket.SHUT_RDWR)
        self.closed.wait()
        self._connection.close()

    def _receive(self) -> None:
        # A reset or a line cut short means the same as the end of the stream.
        with suppress(OSError, json.JSONDecodeError), self._connection.makefile("rb") as lines:
            for line in lines:
                reply = json.loads(line)
                future = self._pending.pop(reply["id"])
                if "error" in reply:
                    future.set_exception(LabError(reply["error"]))
                else:
                    future.set_result(reply["result"])
        self.closed.set()
        for future in list(self._pending.values()):
            future.set_exception(LabError(_GONE))
