"""A switch's queue that overflows: a slow port, a short queue, and more traffic than fits."""

import signal
from dataclasses import dataclass

from .errors import UsageError
from .fabric import Fabric, Link
from .sandbox import Sandbox, script
from .supervisor import DIRECTORY

_PORT_BITS_PER_SECOND = 10_000_000
# In packets, since a limit in bytes would always have room for a small probe. It drains in 25 ms.
_QUEUE_PACKETS = 8


@dataclass(frozen=True)
class Load:
    percent: float = 120  # of the port's speed
    seconds: float = 600

    def __post_init__(self) -> None:
        for what, value, high in (("load in percent", self.percent, 400),
                                  ("time in seconds", self.seconds, 3600)):
            if not 1 <= value <= high:
                raise UsageError(f"the {what} is {value:g}; use 1 to {high}")


class Congestion:
    def __init__(self, fabric: Fabric, sandbox: Sandbox) -> None:
        self._fabric = fabric
        self._sandbox = sandbox

    def active(self) -> list[Link]:
        """The links whose load is still running."""
        states = self._sandbox.daemons()
        return [link for link in self._fabric.links if states.get(_sender(link), 0) is None]

    def start(self, name: str, load: Load = Load()) -> Link:
        links = self._fabric.select(name)
        if self._fabric.spec.vm:
            raise UsageError("the VM's switches have no queues; use a lab of namespaces")
        if len(links) != 1 or links[0].source.device not in self._fabric.switch_tiers:
            raise UsageError("name one direction of a cable, leaving a switch, such as "
                             f"'{self._fabric.cables[-1]}'")
        link, = links
        port = link.source
        self.stop(name)
        self._sandbox.check(port.device, ["tc", "-batch", "-"], (
            f"qdisc add dev {port.interface} root handle 1: tbf rate {_PORT_BITS_PER_SECOND} "
            f"burst 9000 limit 9000\n"
            f"qdisc add dev {port.interface} parent 1: pfifo limit {_QUEUE_PACKETS}\n"))
        argv = script("load", port.interface, link.target.address,
                      _PORT_BITS_PER_SECOND * load.percent / 100, load.seconds)
        self._sandbox.spawn(_sender(link), port.device, argv, f"{DIRECTORY}/{_sender(link)}.log")
        return link

    def stop(self, name: str | None = None) -> list[Link]:
        """Restores the selected links, or all of them, and returns those that were slowed."""
        states = self._sandbox.daemons()
        stopped = []
        for link in self._fabric.links if name is None else self._fabric.select(name):
            if _sender(link) not in states:
                continue
            self._sandbox.send_signal(_sender(link), signal.SIGKILL)
            self._sandbox.wait(_sender(link), 20)
            removal = ["tc", "qdisc", "delete", "dev", link.source.interface, "root",
                       "handle", "1:"]
            if self._sandbox.run(link.source.device, removal).code == 0:
                stopped.append(link)
        return stopped


def _sender(link: Link) -> str:
    return f"load-{link.source}"
