"""The one process inside a bed that takes orders: JSON lines in, JSON lines out.

It exits when its input ends. That ends the PID namespace or powers off the VM, and every process,
namespace and file of the lab goes with it, however the driver died. It runs as a script and knows
nothing of fabrics, so that it starts quickly on an emulated CPU.
"""

import ctypes
import http.client
import json
import os
import signal
import subprocess
import sys
import threading
from collections.abc import Callable
from typing import Any, BinaryIO

DIRECTORY = "/run/lab"
_CLONE_NEWNET = 0x40000000

_daemons: dict[str, "subprocess.Popen[bytes]"] = {}
_reply_lock = threading.Lock()


def run(argv: list[str], stdin: str, timeout_s: float) -> dict[str, Any]:
    with subprocess.Popen(argv, stdin=subprocess.PIPE, stdout=subprocess.PIPE,
                          stderr=subprocess.PIPE, encoding="utf-8", errors="replace",
                          start_new_session=True) as child:
        try:
            stdout, stderr = child.communicate(stdin, timeout_s)
        except subprocess.TimeoutExpired:
            os.killpg(child.pid, signal.SIGKILL)
            raise
    return {"code": child.returncode, "stdout": stdout, "stderr": stderr}


def spawn(name: str, argv: list[str], log: str) -> None:
    with open(log, "ab") as output:
        _daemons[name] = subprocess.Popen(argv, stdin=subprocess.DEVNULL, stdout=output,
                                          stderr=output, start_new_session=True)


def send_signal(name: str, number: int) -> None:
    _daemons[name].send_signal(number)


def wait(name: str, timeout_s: float) -> int:
    return _daemons[name].wait(timeout_s)


def daemons() -> dict[str, int | None]:
    return {name: process.poll() for name, process in list(_daemons.items())}


def read(path: str) -> str:
    with open(path, encoding="utf-8", errors="replace") as file:
        return file.read()


def write(path: str, text: str) -> None:
    os.makedirs(os.path.dirname(path), exist_ok=True)
    with open(path, "w", encoding="utf-8") as file:
        file.write(text)


def sysctl(namespace: str | None, values: dict[str, str]) -> None:
    if namespace is not None:
        # Only this request's thread moves, and it ends with the request.
        with open(f"/run/netns/{namespace}", "rb") as handle:
            if ctypes.CDLL(None, use_errno=True).setns(handle.fileno(), _CLONE_NEWNET) != 0:
                raise OSError(ctypes.get_errno(), f"cannot enter the namespace {namespace}")
    for key, value in values.items():
        with open("/proc/sys/" + key.replace(".", "/"), "w", encoding="ascii") as file:
            file.write(value + "\n")


def fetch(address: str, path: str, body: str | None) -> tuple[int, str]:
    connection = http.client.HTTPConnection(address, timeout=20)
    try:
        if body is None:
            connection.request("GET", path)
        else:
            connection.request("POST", path, body.encode(), {"Content-Type": "application/json"})
        response = connection.getresponse()
        return response.status, response.read().decode()
    finally:
        connection.close()


OPERATIONS: dict[str, Callable[..., Any]] = {
    "run": run, "spawn": spawn, "send_signal": send_signal, "wait": wait, "daemons": daemons,
    "read": read, "write": write, "sysctl": sysctl, "fetch": fetch, "exists": os.path.exists,
}


def _answer(request: dict[str, Any], output: BinaryIO) -> None:
    reply = {"id": request["id"]}
    try:
        reply["result"] = OPERATIONS[request["operation"]](**request["arguments"])
    except Exception as error:  # The driver is waiting, and reports it.
        reply["error"] = str(error)
    with _reply_lock:
        output.write(json.dumps(reply).encode() + b"\n")
        output.flush()


def _mount_private_directories() -> None:
    subprocess.run(["mount", "--no-mtab", "-t", "tmpfs", "lab", "/run"], check=True)
    if os.path.isdir("/dev/infiniband"):
        # RDMA devices belong to no namespace, so agents could otherwise probe a real fabric.
        subprocess.run(["mount", "--no-mtab", "-t", "tmpfs", "lab", "/dev/infiniband"], check=True)


def _serve(requests: BinaryIO, replies: BinaryIO) -> None:
    os.makedirs(DIRECTORY)
    os.environ["TMPDIR"] = DIRECTORY
    for line in requests:
        threading.Thread(target=_answer, args=(json.loads(line), replies), daemon=True).start()


if __name__ == "__main__":
    # A shell's background job ignores SIGINT, and all that is started here would inherit that.
    signal.signal(signal.SIGINT, signal.default_int_handler)
    if sys.argv[1:] == ["namespaces"]:
        _mount_private_directories()
    try:
        _serve(sys.stdin.buffer, sys.stdout.buffer)
    except ConnectionError:
        pass  # The driver died with replies unread.
    os._exit(0)  # Requests in flight must not delay the end.
