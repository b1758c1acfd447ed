"""A link that has become slow and says nothing of it: a rate limit, with a deep queue before it."""

import json

from .congestion import Congestion
from .errors import UsageError
from .fabric import Fabric, Link
from .sandbox import Sandbox
from .supervisor import DIRECTORY

DEFAULT_MEGABITS = 25.0
# Kept in the bed, because each `lab` command is a new process.
_RECORD = f"{DIRECTORY}/throttles.json"
# Deep enough to drop nothing of a job's, as in a lossless fabric, and within a probe's timeout.
_QUEUE_MS = 200


class Throttles:
    def __init__(self, fabric: Fabric, congestion: Congestion, sandbox: Sandbox) -> None:
        self._fabric = fabric
        self._congestion = congestion
        self._sandbox = sandbox

    def active(self) -> dict[str, float]:
        """Megabits a second, by link."""
        if not self._sandbox.exists(_RECORD):
            return {}
        return dict(json.loads(self._sandbox.read(_RECORD)))

    def start(self, name: str, megabits: float = DEFAULT_MEGABITS) -> Link:
        links = self._fabric.select(name)
        if self._fabric.spec.vm:
            raise UsageError("the VM's switches have no queues; use a lab of namespaces")
        if len(links) != 1:
            raise UsageError(f"name one direction of a cable, such as '{self._fabric.cables[-1]}'")
        if not 1 <= megabits <= 10_000:
            raise UsageError(f"the rate is {megabits:g} Mb/s; use 1 to 10000")
        link, = links
        self._congestion.stop(name)
        self._sandbox.check(link.source.device, [
            "tc", "qdisc", "replace", "dev", link.source.interface, "root", "tbf",
            "rate", str(round(megabits * 1e6)), "burst", "9000", "latency", f"{_QUEUE_MS}ms"])
        self._sandbox.write(_RECORD, json.dumps({**self.active(), str(link): megabits}))
        return link

    def stop(self, name: str | None = None) -> list[Link]:
        """Restores the selected links, or all of them, and returns those that were slowed."""
        active = self.active()
        selected = self._fabric.links if name is None else self._fabric.select(name)
        links = [link for link in selected if str(link) in active]
        for link in links:
            self._sandbox.check(link.source.device,
                                ["tc", "qdisc", "delete", "dev", link.source.interface, "root"])
            del active[str(link)]
            self._sandbox.write(_RECORD, json.dumps(active))
        return links
