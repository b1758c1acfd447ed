"""A gNMI target that plays a script. It runs under Debian's Python, which has gRPC.

The script is a pickled `Script`. It is read again whenever its file has been replaced.

Get and Set work on the ports in a JSON file, each with its `enabled` and `description`. A port's
`on_set` makes a Set of it go wrong: `deny`, `ignore`, or `hang` once the change is made.
"""

import argparse
import functools
import importlib
import itertools
import json
import pickle
import threading
import time
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from typing import Any

from .gnmi_wire import SYNC, changes_in, get_response, gotten, subscribed

# For each subscription that is not refused, the messages of each sample. The last is repeated.
Script = dict[str, list[list[bytes]]]


class Target:
    def __init__(self, grpc: Any, script: Path, password: str | None, ports: Path) -> None:
        self._codes = grpc.StatusCode
        self._script = script
        self._password = password
        self._ports = ports

    def _samples(self, path: str) -> list[list[bytes]] | None:
        return _load(self._script, self._script.stat().st_mtime_ns).get(path)

    def _admit(self, context: Any) -> None:
        sent = dict(context.invocation_metadata())
        if self._password and (sent.get("username"), sent.get("password")) != (
                "operator", self._password):
            context.abort(self._codes.UNAUTHENTICATED, f"bad password {sent.get('password')}")

    def get(self, request: bytes, context: Any) -> bytes:
        self._admit(context)
        port, leaf, encoding = gotten(request)
        value = json.loads(self._ports.read_text()).get(port, {}).get(leaf)
        if value is None:
            context.abort(self._codes.NOT_FOUND, "no such path")
        # JSON_IETF comes as SONiC wraps it, JSON bare, and PROTO as a scalar.
        return get_response(port, leaf, {4: {f"openconfig-interfaces:{leaf}": value},
                                         0: json.dumps(value).encode(), 2: value}[encoding])

    def set(self, request: bytes, context: Any) -> bytes:
        self._admit(context)
        ports = json.loads(self._ports.read_text())
        for name, leaf, value in changes_in(request):
            port = ports.setdefault(name, {})
            port.pop(leaf, None)
            if value is not None:
                port[leaf] = value
        if port.get("on_set") == "deny":
            context.abort(self._codes.PERMISSION_DENIED, "read-only user")
        if port.get("on_set") != "ignore":
            self._ports.with_suffix(".set").write_text(json.dumps(ports))
            self._ports.with_suffix(".set").replace(self._ports)
        while port.get("on_set") == "hang" and context.is_active():
            time.sleep(0.05)
        return b""

    def subscribe(self, requests: Iterator[bytes], context: Any) -> Iterator[bytes]:
        self._admit(context)
        path, interval_s = subscribed(next(requests))
        ended = threading.Event()
        context.add_callback(ended.set)
        began = time.monotonic()
        for turn in itertools.count():
            samples = self._samples(path)
            if samples is None:
                context.abort(self._codes.NOT_FOUND, "no such path")
                return
            yield from samples[min(turn, len(samples) - 1)]
            if turn == 0:
                yield SYNC
            if ended.wait(began + (turn + 1) * interval_s - time.monotonic()):
                return


@functools.lru_cache(maxsize=1)
def _load(path: Path, _version: int) -> Script:
    script: Script = pickle.loads(path.read_bytes())
    return script


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("script", type=Path)
    parser.add_argument("--port", type=int, default=0)
    parser.add_argument("--identity", type=Path, help="a key and its certificate, for TLS")
    parser.add_argument("--clients", type=Path, help="whose certificates clients must show")
    parser.add_argument("--password", help="of the user 'operator'")
    parser.add_argument("--ports", type=Path, help="the file that Get and Set work on")
    options = parser.parse_args()

    grpc = importlib.import_module("grpc")
    target = Target(grpc, options.script, options.password, options.ports)
    server = grpc.server(ThreadPoolExecutor(512), [grpc.method_handlers_generic_handler(
        "gnmi.gNMI", {"Subscribe": grpc.stream_stream_rpc_method_handler(target.subscribe),
                      "Get": grpc.unary_unary_rpc_method_handler(target.get),
                      "Set": grpc.unary_unary_rpc_method_handler(target.set)})])
    address = f"127.0.0.1:{options.port}"
    if options.identity:
        pem = options.identity.read_bytes()
        port = server.add_secure_port(address, grpc.ssl_server_credentials(
            [(pem, pem)], options.clients and options.clients.read_bytes(), bool(options.clients)))
    else:
        port = server.add_insecure_port(address)
    server.start()
    print(f"listening on {port}.", flush=True)
    server.wait_for_termination()


if __name__ == "__main__":
    main()
