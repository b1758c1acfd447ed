"""The shipped daemons in a bed: `collector`, `analyzer`, the pollers, and each host's agent."""

import json
import os
import signal
import sys
from pathlib import Path

from . import clickhouse, lldp, snmp
from .bed import PATH
from .errors import LabError, UsageError
from .fabric import Fabric
from .network import Network
from .sandbox import Sandbox
from .spec import Spec
from .supervisor import DIRECTORY

SERVERS = ("collector", "analyzer")
# Agents with no fabric NIC, which share the switches.
POLLERS = ("poller-1", "poller-2")
TOPOLOGY_FILE = f"{DIRECTORY}/topology.yaml"
# DSCP 26 with ECN, the usual class for RoCE.
TRAFFIC_CLASS = 106
# Where agents receive UDP probes by default.
PROBE_PORT = 7413

# What an emulated CPU can answer in time.
_VM_PROBES = {"rate_per_nic": 15, "flows_per_nic": 8, "timeout_ms": 1000,
              "burst_rate_per_nic": 30}
_SYSFS_WITHOUT_RDMA = f"{DIRECTORY}/sys"
_SHEET_FILE = f"{DIRECTORY}/cables.csv"
_CLICKHOUSE_DIR = f"{DIRECTORY}/clickhouse"
_CLICKHOUSE_PORT = 8123
_STOP_TIMEOUT_S = 20


def program(spec: Spec, name: str) -> str:
    path = os.path.join(spec.bin_dir, name)
    if not os.access(path, os.X_OK):
        raise LabError(f"there is no program {path}; run `cmake -B build && cmake --build build`, "
                       "or set FABRICSCOPE_BIN")
    return path


def require_programs(spec: Spec) -> None:
    for suffix in ("-collector", "-analyzer", "-agent", ""):
        program(spec, "fabricscope" + suffix)


def _recovery(mode: str) -> dict[str, object]:
    command = ["env", f"PYTHONPATH={Path(__file__).resolve().parents[1]}",
               sys.executable, "-S", "-B", "-m", "fabriclab.hook"]
    hook = {"name": "reroute", "kinds": ["packet_loss", "black_hole", "link_flap"],
            "components": ["fabric_link", "switch"], "approval": mode == "approval",
            "command": command, "undo_command": command}
    return {"mode": "dry_run" if mode == "dry_run" else "live", "hooks": [hook]}


class Daemons:
    CREDENTIALS = f"{DIRECTORY}/credentials"

    def __init__(self, fabric: Fabric, network: Network, sandbox: Sandbox) -> None:
        self.pollers = POLLERS if fabric.spec.snmp else ()
        self.collectors = ["collector",
                           *(f"collector-{at}" for at in range(2, fabric.spec.collectors + 1))]
        self.names = [*SERVERS, *self.collectors[1:], *fabric.hosts, *self.pollers]
        # By daemon, from its next start: a program in place of the built one, and words before it.
        self.programs: dict[str, str] = {}
        self.launchers: dict[str, list[str]] = {}
        self._fabric = fabric
        self._network = network
        self._sandbox = sandbox

    def configure(self) -> None:
        """Writes the files that the daemons read. JSON is valid YAML."""
        url = ",".join(map(self.url, self.collectors))
        configs: dict[str, dict[str, object]] = {
            "collector": {"topology": TOPOLOGY_FILE} if self._write_topology() else {},
            "analyzer": {"collector": url},
            "agent": {"collector": url, "traffic_class": TRAFFIC_CLASS},
        }
        if len(self.collectors) > 1:
            configs["collector"]["clickhouse"] = {"url": self._start_clickhouse()}
        if self._fabric.spec.recovery != "off":
            configs["analyzer"]["recovery"] = _recovery(self._fabric.spec.recovery)
        if self._fabric.spec.tls:
            self._sandbox.check(None, [program(self._fabric.spec, "fabricscope"), "ca", "init",
                                       self.CREDENTIALS, "--server",
                                       self._network.management_address()])
            for role, config in configs.items():
                config["credentials_dir"] = self.CREDENTIALS + ("/agent" if role == "agent" else "")
            configs["collector"]["pollers"] = POLLERS
        if self._fabric.spec.vm:
            configs["collector"]["probes"] = _VM_PROBES | (
                {"flows_per_nic": 0} if self._fabric.spec.srv6 else {})
        elif self._sandbox.exists("/sys/class/infiniband"):
            # This machine's RDMA devices show in every namespace, and one may sit on an "eth0".
            classes = f"{_SYSFS_WITHOUT_RDMA}/class"
            self._sandbox.check(None, ["mkdir", "--parents", classes])
            self._sandbox.check(None, ["ln", "--symbolic", "/sys/class/net", classes])
            configs["agent"]["sysfs_root"] = _SYSFS_WITHOUT_RDMA
        if self.pollers:
            configs["poller"] = {**configs["agent"],
                                 "switches": snmp.switch_entries(self._fabric, self._network)}
        for host, labels in self._fabric.labels.items():
            configs[host] = {**configs["agent"], "labels": labels}
        for role, config in configs.items():
            self._sandbox.write(f"{DIRECTORY}/{role}.yaml", json.dumps(config, indent=2) + "\n")

    def address(self, name: str) -> str:
        """Where a daemon serves HTTP, as seen from the bed's own namespace."""
        self._require_known(name)
        if name == "analyzer":
            return "127.0.0.1:7411"
        if name in self.collectors:
            return f"{self._network.management_address()}:{7410 - self.collectors.index(name)}"
        if name in POLLERS:
            return f"127.0.0.1:{7421 + POLLERS.index(name)}"
        port = 7412 if not self._fabric.spec.vm else 7501 + self._fabric.hosts.index(name)
        return f"{self._network.management_address(name)}:{port}"

    def url(self, server: str) -> str:
        return f"{'https' if self._fabric.spec.tls else 'http'}://{self.address(server)}"

    def states(self) -> dict[str, int | None]:
        """The exit code of each daemon that was ever started, or None while it runs."""
        return self._sandbox.daemons()

    def running(self, name: str) -> bool:
        self._require_known(name)
        return self.states().get(name, 0) is None

    def start_all(self) -> None:
        for name in self.names:
            self.start(name)

    def start(self, name: str) -> None:
        if self.running(name):
            raise UsageError(f"{name} is already running")
        namespace = self._network.namespace(name) if name in self._fabric.hosts else None
        self._spawn(name, namespace, self.address(name))

    def start_stranger(self, name: str) -> None:
        """Starts an agent under a name that the topology lacks. There can be one at a time."""
        self._spawn(name, None, "127.0.0.1:7500")

    def stop(self, name: str) -> int:
        """Asks a daemon to shut down, and returns its exit code."""
        self._signal(name, signal.SIGTERM)
        self._sandbox.send_signal(name, signal.SIGCONT)
        return self._sandbox.wait(name, _STOP_TIMEOUT_S)

    def kill(self, name: str) -> None:
        self._signal(name, signal.SIGKILL)
        self._sandbox.wait(name, _STOP_TIMEOUT_S)

    def restart(self, name: str) -> None:
        if self.running(name):
            self.stop(name)
        self.start(name)

    def freeze(self, name: str) -> None:
        self._signal(name, signal.SIGSTOP)

    def thaw(self, name: str) -> None:
        self._signal(name, signal.SIGCONT)

    def log(self, name: str) -> str:
        if name not in self.states():
            self._require_known(name)
            return ""
        return self._sandbox.read(f"{DIRECTORY}/{name}.log")

    def get(self, name: str, path: str) -> tuple[int, str]:
        return self._sandbox.get(self.address(name), path)

    def _start_clickhouse(self) -> str:
        for path, text in clickhouse.files(_CLICKHOUSE_DIR, _CLICKHOUSE_PORT).items():
            self._sandbox.write(path, text)
        self._sandbox.spawn("clickhouse", None, clickhouse.command(_CLICKHOUSE_DIR),
                            f"{DIRECTORY}/clickhouse.log")
        return f"http://127.0.0.1:{_CLICKHOUSE_PORT}"

    def _write_topology(self) -> bool:
        """Returns whether the collector is to have one."""
        spec = self._fabric.spec
        if spec.topology == "file":
            self._sandbox.write(TOPOLOGY_FILE, self._fabric.topology())
        elif spec.topology == "sheet":
            self._sandbox.write(_SHEET_FILE, self._fabric.sheet())
            self._sandbox.write(TOPOLOGY_FILE, self._sandbox.check(
                None, [program(spec, "fabricscope"), "topology", "import", _SHEET_FILE]))
        return spec.topology != "none"

    def _spawn(self, name: str, namespace: str | None, address: str) -> None:
        role = "collector" if name in self.collectors else name if name in SERVERS else "agent"
        kind = "poller" if name in POLLERS else name if name in self._fabric.labels else role
        config = f"{DIRECTORY}/{kind}.yaml"
        argv = [*self.launchers.get(name, []),
                self.programs.get(name) or program(self._fabric.spec, f"fabricscope-{role}"),
                "--config", config,
                "--data-dir", f"{DIRECTORY}/data/{name}", "--listen", address]
        if not address.startswith("127."):
            argv.append("--insecure")
        if role == "agent":
            argv += ["--name", name, "--transport", "auto"]
        if self._fabric.spec.lldp and name in self._fabric.hosts:
            argv = ["env", f"PATH={lldp.BIN_DIR}:{PATH}", *argv]
        self._sandbox.spawn(name, namespace, argv, f"{DIRECTORY}/{name}.log")

    def _signal(self, name: str, number: signal.Signals) -> None:
        if not self.running(name):
            raise UsageError(f"{name} is not running")
        self._sandbox.send_signal(name, number)

    def _require_known(self, name: str) -> None:
        if name not in self.names:
            raise UsageError(f"there is no daemon {name!r}; choose from {', '.join(self.names)}")
