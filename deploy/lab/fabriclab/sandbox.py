"""Commands, daemons and files inside a bed. A namespace of None is the bed's own."""

import shlex
import sys
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

from .channel import Channel
from .errors import LabError

# How much longer than a command's own limit its reply may take.
_GRACE_S = 30


@dataclass(frozen=True)
class Outcome:
    code: int
    stdout: str
    stderr: str


def inside(namespace: str | None, argv: Sequence[str]) -> list[str]:
    return list(argv) if namespace is None else ["ip", "netns", "exec", namespace, *argv]


def script(name: str, *arguments: object) -> list[str]:
    """The command for one of this package's files that run by themselves."""
    path = Path(__file__).resolve().with_name(f"{name}.py")
    return [sys.executable, "-I", "-S", "-B", str(path), *map(str, arguments)]


class Sandbox:
    def __init__(self, channel: Channel) -> None:
        self.channel = channel

    def run(self, namespace: str | None, argv: Sequence[str], stdin: str = "",
            timeout_s: float = 60) -> Outcome:
        arguments = {"argv": inside(namespace, argv), "stdin": stdin, "timeout_s": timeout_s}
        return Outcome(**self.channel.call("run", arguments, timeout_s + _GRACE_S))

    def check(self, namespace: str | None, argv: Sequence[str], stdin: str = "") -> str:
        """Runs a command that must succeed, and returns what it printed."""
        outcome = self.run(namespace, argv, stdin)
        if outcome.code != 0:
            raise LabError(f"`{shlex.join(inside(namespace, argv))}` exited {outcome.code}: "
                           f"{outcome.stderr.strip()}")
        return outcome.stdout

    def spawn(self, name: str, namespace: str | None, argv: Sequence[str], log: str) -> None:
        self.channel.call("spawn", {"name": name, "argv": inside(namespace, argv), "log": log})

    def send_signal(self, name: str, number: int) -> None:
        self.channel.call("send_signal", {"name": name, "number": number})

    def wait(self, name: str, timeout_s: float) -> int:
        arguments = {"name": name, "timeout_s": timeout_s}
        return int(self.channel.call("wait", arguments, timeout_s + _GRACE_S))

    def daemons(self) -> dict[str, int | None]:
        """The exit code of everything ever spawned, or None while it runs."""
        return dict(self.channel.call("daemons", {}))

    def exists(self, path: str) -> bool:
        return bool(self.channel.call("exists", {"path": path}))

    def read(self, path: str) -> str:
        return str(self.channel.call("read", {"path": path}))

    def write(self, path: str, text: str) -> None:
        self.channel.call("write", {"path": path, "text": text})

    def sysctl(self, namespace: str | None, values: dict[str, str]) -> None:
        self.channel.call("sysctl", {"namespace": namespace, "values": values})

    def get(self, address: str, path: str) -> tuple[int, str]:
        """An HTTP request from the bed's own namespace."""
        return self._fetch(address, path, None)

    def post(self, address: str, path: str, json_text: str) -> tuple[int, str]:
        return self._fetch(address, path, json_text)

    def _fetch(self, address: str, path: str, body: str | None) -> tuple[int, str]:
        status, reply = self.channel.call("fetch", {"address": address, "path": path, "body": body})
        return status, reply
