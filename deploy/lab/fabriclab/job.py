"""A training job on the lab's hosts: one rank on each, in a ring over their first NICs."""

import json
import signal
from dataclasses import asdict

from . import ring
from .daemons import Daemons
from .errors import LabError, UsageError
from .fabric import Fabric, Link
from .sandbox import Sandbox, script
from .supervisor import DIRECTORY

_FOLDER = f"{DIRECTORY}/job"
# Kept in the bed, because each `lab` command is a new process.
_ID_FILE = f"{_FOLDER}/id"
_COMPUTE_S = 0.2
_LONGEST_S = 3600
_STOP_TIMEOUT_S = 20


class Job:
    def __init__(self, fabric: Fabric, daemons: Daemons, sandbox: Sandbox) -> None:
        self._fabric = fabric
        self._daemons = daemons
        self._sandbox = sandbox

    def running(self) -> str | None:
        """Its id, from its start until it is stopped."""
        return (self._sandbox.exists(_ID_FILE) and self._sandbox.read(_ID_FILE)) or None

    def start(self, job: str) -> None:
        if self._fabric.spec.vm:
            raise UsageError("the VM is too slow for a job; use a lab of namespaces")
        if running := self.running():
            raise UsageError(f"the job {running} is running; end it with `lab job stop`")
        self.declare(job, self._fabric.hosts)
        self._sandbox.write(_ID_FILE, job)
        addresses = [link.source.address for link in self._nics()]
        for rank, host in enumerate(self._fabric.hosts):
            self._set_compute(rank, _COMPUTE_S)
            settings = ring.Settings(job, rank, addresses, f"http://{self._daemons.address(host)}",
                                     _compute_file(rank), _LONGEST_S)
            self._sandbox.spawn(_name(rank), host, script("ring", json.dumps(asdict(settings))),
                                f"{DIRECTORY}/{_name(rank)}.log")

    def declare(self, job: str, hosts: list[str], ended: bool = False) -> None:
        """Tells the collector what a scheduler would."""
        status, reply = self._sandbox.post(
            self._daemons.address("collector"), "/v1/jobs",
            json.dumps({"id": job, "hosts": hosts, "ended": ended}))
        if status >= 300:
            raise LabError(f"the collector refused the job {job!r} ({status}): {reply.strip()}")

    def slow(self, rank: int, factor: float) -> None:
        """Makes a rank compute for that many times as long as the others."""
        self._require_rank(rank)
        if not 1 <= factor <= 100:
            raise UsageError(f"the factor is {factor:g}; use 1 to 100")
        self._set_compute(rank, _COMPUTE_S * factor)

    def freeze(self, rank: int) -> None:
        self._require_rank(rank)
        self._sandbox.send_signal(_name(rank), signal.SIGSTOP)

    def thaw(self, rank: int) -> None:
        self._require_rank(rank)
        self._sandbox.send_signal(_name(rank), signal.SIGCONT)

    def stop(self) -> str:
        job = self._require_running()
        names = [_name(rank) for rank in range(len(self._fabric.hosts))]
        for number in (signal.SIGTERM, signal.SIGCONT):
            for name in names:
                self._sandbox.send_signal(name, number)
        for name in names:
            self._sandbox.wait(name, _STOP_TIMEOUT_S)
        self._sandbox.write(_ID_FILE, "")
        self.declare(job, self._fabric.hosts, ended=True)
        return job

    def log(self, rank: int) -> str:
        return self._daemons.log(_name(rank))

    def path(self, rank: int) -> list[Link]:
        """The links that carry a rank's data to the next, as the switches hash it."""
        if self._fabric.spec.ipv6:
            raise UsageError("Linux hashes an IPv6 packet otherwise than a question about it")
        nics = self._nics()
        return hashed_path(self._fabric, self._sandbox, nics[rank],
                           nics[(rank + 1) % len(nics)].source.address,
                           ("tcp", ring.PORT + 1, ring.PORT))

    def _nics(self) -> list[Link]:
        return [self._fabric.links_from(host)[0] for host in self._fabric.hosts]

    def _set_compute(self, rank: int, seconds: float) -> None:
        # The rank must never read half a file.
        self._sandbox.write(f"{_FOLDER}/next", f"{seconds}\n")
        self._sandbox.check(None, ["mv", f"{_FOLDER}/next", _compute_file(rank)])

    def _require_running(self) -> str:
        if not (job := self.running()):
            raise UsageError("no job is running; start one with `lab job start`")
        return job

    def _require_rank(self, rank: int) -> None:
        self._require_running()
        if not 0 <= rank < len(self._fabric.hosts):
            raise UsageError(f"the rank is {rank}; use 0 to {len(self._fabric.hosts) - 1}")


def hashed_path(fabric: Fabric, sandbox: Sandbox, first: Link, target: str,
                header: tuple[str, int, int]) -> list[Link]:
    """The links that a protocol, source port and destination port take, by asking each switch."""
    protocol, source_port, target_port = header
    links = [first]
    while (port := links[-1].target).device in fabric.switch_tiers:
        route, = json.loads(sandbox.check(port.device, [
            "ip", "-json", "route", "get", target, "from", first.source.address,
            "iif", port.interface, "ipproto", protocol, "sport", str(source_port),
            "dport", str(target_port)]))
        links += [link for link in fabric.links_from(port.device)
                  if link.source.interface == route["dev"]]
    return links


def _name(rank: int) -> str:
    return f"rank-{rank}"


def _compute_file(rank: int) -> str:
    return f"{_FOLDER}/compute-{rank}"
