"""Flows with chosen source ports, as a job that can set them would have."""

import json
import signal
from collections.abc import Sequence
from dataclasses import asdict, dataclass

from . import stream
from .daemons import Daemons
from .errors import LabError, UsageError
from .fabric import Fabric, Link
from .job import hashed_path
from .sandbox import Sandbox, script
from .supervisor import DIRECTORY

JOB = "streams"
_PREFIX = "stream-"
_LONGEST_S = 1800
_STOP_TIMEOUT_S = 20
_REDIRECT = f"""add table ip streams
delete table ip streams
table ip streams {{
  chain arriving {{
    type filter hook prerouting priority raw
    ip dscp {stream.DSCP} udp dport set {stream.RECEIVER_PORT} udp checksum set 0
  }}
}}
"""


@dataclass(frozen=True)
class Stream:
    src: str  # HOST:PORT
    dst: str
    source_port: int

    @staticmethod
    def parse(text: str) -> "Stream":
        src, dst, port = (text.split(",") + ["", ""])[:3]
        if text.count(",") != 2 or not port.isdecimal() or not 0 < int(port) < 65536:
            raise UsageError(f"{text!r} is not a flow such as gpu-01:eth0,gpu-03:eth0,61000")
        return Stream(src, dst, int(port))


class Streams:
    def __init__(self, fabric: Fabric, daemons: Daemons, sandbox: Sandbox) -> None:
        self._fabric = fabric
        self._daemons = daemons
        self._sandbox = sandbox

    def start(self, streams: Sequence[Stream]) -> None:
        """They take the place of any that are running, in the same job."""
        if self._fabric.spec.vm or self._fabric.spec.ipv6:
            raise UsageError("streams need a lab of namespaces on IPv4")
        ends = [(self._fabric.nic_link(it.src).source, self._fabric.nic_link(it.dst).source)
                for it in streams]
        hosts = sorted({port.device for pair in ends for port in pair})
        self._declare({"hosts": hosts, "flows": [asdict(it) for it in streams]})
        self._end_processes()
        for number, (it, (source, target)) in enumerate(zip(streams, ends)):
            settings = json.dumps(asdict(
                stream.Settings(source.address, target.address, it.source_port, _LONGEST_S)))
            if all(target != earlier for _, earlier in ends[:number]):
                rules = f"{DIRECTORY}/streams.nft"
                self._sandbox.write(rules, _REDIRECT)
                self._sandbox.check(target.device, ["nft", "--file", rules])
                self._spawn(f"{number}-receiver", target.device, "receive", settings)
            self._spawn(str(number), source.device, "send", settings)

    def stop(self) -> None:
        if not self._end_processes():
            raise UsageError("no streams are running; start some with `lab streams start`")
        self._declare({"ended": True})

    def seconds(self, number: int) -> list[float]:
        """What each of a stream's messages has taken."""
        return [float(line) for line in self._sandbox.read(_log(str(number))).splitlines()]

    def path(self, it: Stream) -> list[Link]:
        """Between switches, as they hash it."""
        source = self._fabric.nic_link(it.src)
        target = self._fabric.nic_link(it.dst).source
        return hashed_path(self._fabric, self._sandbox, source, target.address,
                           ("udp", it.source_port, stream.AGENT_PORT))[1:-1]

    def _spawn(self, name: str, host: str, role: str, settings: str) -> None:
        self._sandbox.write(_log(name), "")
        self._sandbox.spawn(_PREFIX + name, host, script("stream", role, settings), _log(name))

    def _end_processes(self) -> bool:
        running = [name for name, code in self._sandbox.daemons().items()
                   if name.startswith(_PREFIX) and code is None]
        for name in running:
            self._sandbox.send_signal(name, signal.SIGKILL)
            self._sandbox.wait(name, _STOP_TIMEOUT_S)
        return bool(running)

    def _declare(self, fields: dict[str, object]) -> None:
        status, reply = self._sandbox.post(self._daemons.address("collector"), "/v1/jobs",
                                           json.dumps({"id": JOB, **fields}))
        if status >= 300:
            raise LabError(f"the collector refused the streams ({status}): {reply.strip()}")


def _log(name: str) -> str:
    return f"{DIRECTORY}/{_PREFIX}{name}.log"
