"""One interface to a running lab, on either bed."""

import json
import signal
import time
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import asdict, replace
from typing import Any, TypeVar

from . import lldp, namespace_bed, snmp, vm_bed
from .channel import Channel
from .congestion import Congestion
from .daemons import Daemons, program, require_programs
from .errors import LabError, UsageError
from .fabric import Fabric, Link
from .faults import Faults
from .job import Job
from .network import Network
from .sandbox import Outcome, Sandbox
from .spec import Spec
from .streams import Streams
from .supervisor import DIRECTORY
from .throttle import Throttles

Json = dict[str, Any]
T = TypeVar("T")

# The node where the collector, the analyzer and the CLI run.
SERVER_NODE = "mgmt"
_SPEC_FILE = f"{DIRECTORY}/spec.json"


def is_warm(status: Json, spec: Spec) -> bool:
    """Flows rotate, so a few are always waiting for their trace."""
    if not status["hosts_reporting"] == status["hosts"] == spec.hosts:
        return False
    if spec.srv6:
        return bool(status["links_covered"] == status["links"] > 0)
    if spec.silent:
        return bool(status["flows"] > 0 and status["probes_sent"] > 0)
    return bool(status["links_covered"] == status["links"] > 0
                and status["flows_traced"] >= 0.9 * status["flows"] > 0)


class Lab:
    def __init__(self, spec: Spec, channel: Channel, bed_pid: int) -> None:
        self.spec = spec
        self.bed_pid = bed_pid
        self.sandbox = Sandbox(channel)
        self.fabric = Fabric(spec)
        self.network = Network(self.fabric, self.sandbox)
        self.faults = Faults(self.fabric, self.network, self.sandbox)
        self.congestion = Congestion(self.fabric, self.sandbox)
        self.throttles = Throttles(self.fabric, self.congestion, self.sandbox)
        self.daemons = Daemons(self.fabric, self.network, self.sandbox)
        self.job = Job(self.fabric, self.daemons, self.sandbox)
        self.streams = Streams(self.fabric, self.daemons, self.sandbox)

    @staticmethod
    @contextmanager
    def start(spec: Spec, daemons: bool = True) -> Iterator["Lab"]:
        """A lab that lasts for the `with` block, and no longer than the thread that enters it.

        Its own `spec.snmp` tells whether its switches have snmpd after all.
        """
        if daemons:
            require_programs(spec)
        snmpd = snmp.find_snmpd() if spec.snmp and not spec.vm else None
        spec = replace(spec, snmp=snmpd is not None)
        lldpd = lldp.find_lldpd() if spec.lldp else None
        bed = vm_bed.start() if spec.vm else namespace_bed.start()
        try:
            lab = Lab(spec, bed.channel, bed.process.pid)
            lab._save_spec()
            lab.network.build()
            if snmpd:
                snmp.start_servers(snmpd, lab.fabric, lab.network, lab.sandbox)
            if lldpd:
                lldp.start_servers(lldpd, lab.fabric, lab.sandbox)
            lab.daemons.configure()
            if daemons:
                lab.daemons.start_all()
            yield lab
        finally:
            bed.close()

    @staticmethod
    def attach(channel: Channel) -> "Lab":
        """A view of a lab that another process started."""
        saved = json.loads(Sandbox(channel).read(_SPEC_FILE))
        return Lab(Spec(**saved["spec"]), channel, saved["pid"])

    def _save_spec(self) -> None:
        self.sandbox.write(_SPEC_FILE, json.dumps({"spec": asdict(self.spec), "pid": self.bed_pid}))

    def swap(self, first: str, second: str) -> list[Link]:
        """Exchanges the plugs in two ports, and returns the two cables as they then are."""
        if self.spec.vm:
            raise UsageError("the VM can only start with plugs exchanged; use --swap")
        cables = self.fabric.swapped(first, second)
        pulled = [link for it in self.fabric.cables if it not in cables
                  for link in (it, it.reverse)]
        impaired = {*self.faults.active(), *map(str, self.congestion.active()),
                    *self.throttles.active(), *map(str, self.network.cables_down())}
        for link in pulled:
            if str(link) in impaired:
                raise UsageError(f"{link} is broken, congested or down; mend it first")
        plugged = [it for it in cables if it not in self.fabric.cables]
        with lldp.leaving_alone([link.source for link in pulled if self.spec.lldp], self.sandbox):
            self.network.replug(cables)
        self.spec = replace(self.spec, swaps=(*self.spec.swaps, (first, second)))
        self._save_spec()
        return plugged

    def power(self, device: str, on: bool) -> None:
        """As a reboot does: the device's cables and its daemon go, and come back."""
        if device not in self.fabric.devices:
            raise UsageError(f"there is no device {device!r}; choose from "
                             f"{', '.join(self.fabric.devices)}")
        is_host = device in self.fabric.hosts
        if is_host and not on and self.daemons.running(device):
            self.daemons.kill(device)
        if not is_host and self.spec.snmp:
            self.sandbox.send_signal(f"snmpd-{device}", signal.SIGCONT if on else signal.SIGSTOP)
        self.network.set_cables_up(self.network.cables_of(device), on)
        if is_host and on and not self.daemons.running(device):
            self.daemons.start(device)

    def namespace(self, node: str) -> str | None:
        if node == SERVER_NODE:
            return None
        if node not in self.fabric.devices:
            raise UsageError(f"there is no node {node!r}; choose from "
                             f"{', '.join([SERVER_NODE, *self.fabric.devices])}")
        return self.network.namespace(node)

    def run(self, node: str, argv: Sequence[str], timeout_s: float = 60) -> Outcome:
        return self.sandbox.run(self.namespace(node), argv, timeout_s=timeout_s)

    def cli_command(self, *arguments: str) -> list[str]:
        """`fabricscope` for the server node, deaf to an analyzer set in the user's environment."""
        credentials = self.daemons.CREDENTIALS if self.spec.tls else ""
        return ["env", f"FABRICSCOPE_ANALYZER={self.daemons.url('analyzer')}",
                f"FABRICSCOPE_CREDENTIALS={credentials}",
                program(self.spec, "fabricscope"), *arguments]

    def cli(self, *arguments: str) -> Outcome:
        return self.run(SERVER_NODE, self.cli_command(*arguments))

    def query(self, *arguments: str) -> Json:
        """The answer to `fabricscope ARGUMENTS --json`."""
        return dict(json.loads(self.sandbox.check(None, self.cli_command(*arguments, "--json"))))

    def incidents(self, state: str = "all") -> list[Json]:
        return list(self.query("incidents", "--state", state)["incidents"])

    def wait_for(self, what: str, look: Callable[[], T | None], timeout_s: float) -> T:
        """Polls until `look` returns something true. A LabError from it counts as "not yet"."""
        deadline = time.monotonic() + timeout_s
        while True:
            cause = ""
            try:
                if found := look():
                    return found
            except LabError as error:
                if self.sandbox.channel.closed.is_set():
                    raise
                cause = f" ({error})"
            self.require_no_crash()
            if time.monotonic() >= deadline:
                raise LabError(f"waited {timeout_s:.0f} s in vain for {what}{cause}")
            # On an emulated CPU each look takes time from the agents.
            time.sleep(2 if self.spec.vm else 0.5)

    def wait_until_warm(self, timeout_s: float = 120) -> Json:
        """Waits until all hosts report and traced probes cross every link. Returns the status.

        With silent switches it only waits for probes.
        """
        def look() -> Json | None:
            status = self.query("status")
            return status if is_warm(status, self.spec) else None
        return self.wait_for("probes to cover every link", look, timeout_s)

    def require_no_crash(self) -> None:
        # The lab itself ends daemons only with SIGTERM, which gives 0, and SIGKILL.
        for name, code in self.daemons.states().items():
            if code not in (None, 0, -9):
                tail = "\n".join(self.daemons.log(name).splitlines()[-20:])
                raise LabError(f"{name} exited {code}:\n{tail}")
