"""The real daemons on loopback with mutual TLS, under the load generator's agents."""

import http.client
import json
import os
import random
import re
import socket
import ssl
import subprocess
import time
from collections.abc import Callable, Sequence
from contextlib import ExitStack, suppress
from dataclasses import dataclass
from pathlib import Path

from fabriclab import Spec
from fabriclab.daemons import program

_TICKS_PER_S = os.sysconf("SC_CLK_TCK")


class Broken(AssertionError):
    pass


def _environment_of(role: str) -> list[str]:
    """What its unit sets."""
    unit = Path(__file__).parents[2] / "deploy" / "systemd" / f"fabricscope-{role}.service"
    return re.findall(r"^Environment=(.*)$", unit.read_text(), re.MULTILINE)


class Process:
    """A program that can be started again with the same arguments."""

    def __init__(self, name: str, command: list[str], log: Path, port: int = 0) -> None:
        self.name, self.command, self.log, self.port = name, command, log, port
        self.start()

    def start(self) -> None:
        with self.log.open("ab") as output:
            self.process = subprocess.Popen(self.command, stdin=subprocess.DEVNULL, stdout=output,
                                            stderr=output)

    def kill(self) -> None:
        self.process.kill()
        self.process.wait()

    def require_running(self) -> None:
        if self.process.poll() is not None:
            raise Broken(f"{self.name} ended with {self.process.returncode}:\n"
                         f"{self.log.read_text()[-2000:]}")

    def cpu_s(self) -> float:
        fields = Path(f"/proc/{self.process.pid}/stat").read_text().rpartition(")")[2].split()
        return (int(fields[11]) + int(fields[12])) / _TICKS_PER_S

    def megabytes(self, field: str = "VmRSS") -> float:
        status = Path(f"/proc/{self.process.pid}/status").read_text()
        return int(re.findall(rf"{field}:\s*(\d+)", status)[0]) * 1024 / 1e6

    def descriptors(self) -> int:
        return len(os.listdir(f"/proc/{self.process.pid}/fd"))


@dataclass(frozen=True)
class Load:
    agents: int = 64
    shape: str = "rail-optimized"
    real_agents: int = 2
    collectors: int = 1
    collector_config: Path | None = None  # several collectors need one with a store to share
    generator_flags: Sequence[str] = ()
    analyzer: bool = True


class Rig(ExitStack):
    """All that it has started is killed when it is closed."""

    def __init__(self, directory: Path, load: Load) -> None:
        super().__init__()
        self.directory, self.load = directory, load
        self.credentials = directory / "credentials"
        self.daemons: list[Process] = []

    def start(self) -> None:
        load = self.load
        fabric = [f"--agents={load.agents}", f"--shape={load.shape}"]
        topology = self.directory / "topology.yaml"
        with topology.open("wb") as output:
            subprocess.run([program(Spec(), "load_generator"), "topology", *fabric,
                            f"--real-hosts={load.real_agents}"], stdout=output, check=True)
        subprocess.run([program(Spec(), "fabricscope"), "ca", "init", self.credentials],
                       check=True, stdout=subprocess.DEVNULL)
        self._tls = ssl.create_default_context(cafile=self.credentials / "ca.crt")
        self._token = (self.credentials / "read.token").read_text().strip()

        config = ["--config", str(load.collector_config)] if load.collector_config else []
        self.collectors = [self._daemon("collector", f"collector-{it + 1}", "--topology",
                                        str(topology), *config) for it in range(load.collectors)]
        self._urls = ",".join(f"https://127.0.0.1:{it.port}" for it in self.collectors)
        self.wait_for("a collector", lambda: any(map(self.is_ready, self.collectors)), 300)
        if load.analyzer:
            self.analyzer = self._daemon("analyzer", "analyzer", "--collector", self._urls)
        self.agents = [self._daemon("agent", f"real-{it + 1}", "--name", f"real-{it + 1}",
                                    "--collector", self._urls) for it in range(load.real_agents)]
        self.generator = Process("generator", self._generator_command(
            "run", *fabric, *load.generator_flags), self.directory / "generator.log")
        self.callback(self.generator.kill)
        self.wait_for("plans for all", lambda: self.totals().get("planned") == load.agents,
                      120 + load.agents / 20)

    def _daemon(self, role: str, name: str, *flags: str) -> Process:
        # Nobody else can take the port while its daemon is dead.
        holder = self.enter_context(socket.socket())
        holder.setsockopt(socket.SOL_SOCKET, socket.SO_REUSEADDR, 1)
        holder.bind(("127.0.0.1", 0))
        port = holder.getsockname()[1]
        credentials = self.credentials / "agent" if role == "agent" else self.credentials
        daemon = Process(name, ["env", *_environment_of(role),
                                program(Spec(), f"fabricscope-{role}"), "--listen",
                                f"127.0.0.1:{port}", "--data-dir", str(self.directory / name),
                                "--credentials-dir", str(credentials), *flags],
                         self.directory / f"{name}.log", port)
        self.callback(daemon.kill)
        self.daemons.append(daemon)
        return daemon

    def _generator_command(self, *words: str) -> list[str]:
        return [program(Spec(), "load_generator"), *words, f"--collectors={self._urls}",
                f"--credentials={self.credentials}", f"--ledger={self.directory / 'ledger'}"]

    def wait_for(self, what: str, look: Callable[[], bool], within_s: float = 120) -> None:
        deadline = time.monotonic() + within_s
        while time.monotonic() < deadline:
            for daemon in self.daemons:
                daemon.require_running()
            with suppress(OSError, http.client.HTTPException):
                if look():
                    return
            time.sleep(0.1)
        raise Broken(f"waited in vain for {what}")

    def connect(self, daemon: Process) -> http.client.HTTPConnection:
        if daemon.name.startswith("real-"):
            return http.client.HTTPConnection("127.0.0.1", daemon.port, timeout=60)
        return http.client.HTTPSConnection("127.0.0.1", daemon.port, timeout=60, context=self._tls)

    def ask(self, connection: http.client.HTTPConnection, path: str) -> tuple[int, str]:
        connection.request("GET", path, headers={"Authorization": f"Bearer {self._token}"})
        response = connection.getresponse()
        return response.status, response.read().decode()

    def get(self, daemon: Process, path: str) -> tuple[int, str]:
        connection = self.connect(daemon)
        try:
            return self.ask(connection, path)
        finally:
            connection.close()

    def is_ready(self, daemon: Process) -> bool:
        return self.get(daemon, "/readyz")[0] == 200

    def _wait_until_ready(self, daemon: Process) -> None:
        try:
            self.wait_for(daemon.name, lambda: self.is_ready(daemon), 180)
        except Broken as error:
            raise Broken(f"{error}:\n{daemon.log.read_text()[-2000:]}") from None

    def totals(self) -> dict[str, int]:
        """The generator's latest."""
        self.generator.require_running()
        lines = re.findall(r"^\{.*\}$", self.generator.log.read_text(), re.MULTILINE)
        return dict(json.loads(lines[-1])) if lines else {}

    def stop_load(self) -> None:
        """All must be ready first, since an analyzer is not once most agents are silent."""
        for daemon in self.daemons:
            self._wait_until_ready(daemon)
        self.generator.require_running()
        self.generator.process.terminate()
        if self.generator.process.wait(120) != 0:
            raise Broken(self.generator.log.read_text()[-2000:])

    def audit(self) -> dict[str, int]:
        """Holds the log against the ledger that `stop_load` leaves."""
        for collector in self.collectors:
            self._wait_until_ready(collector)
        done = subprocess.run(self._generator_command("check"), capture_output=True, text=True)
        if done.returncode not in (0, 1):
            raise Broken(done.stderr)
        print(done.stderr, end="")
        return dict(json.loads(done.stdout))

    def kill_at_random(self, kills: int, seed: int, among: Sequence[Sequence[Process]] = ()
                       ) -> dict[str, int]:
        """Each of the groups takes its turn once in a round. Returns the kills by daemon."""
        dice = random.Random(seed)
        groups = list(among or (self.collectors, [self.analyzer], self.agents))
        counts: dict[str, int] = {}
        for turn in range(kills):
            if turn % len(groups) == 0:
                dice.shuffle(groups)
            victim = dice.choice(groups[turn % len(groups)])
            # Most kills come under full load, and the rest while the last victim recovers.
            if dice.random() < 0.8:
                before = self.totals()["acknowledged"]
                self.wait_for("reports to flow", lambda: self.totals()["acknowledged"] > before)
            time.sleep(dice.uniform(0, 1))
            victim.require_running()
            victim.kill()
            time.sleep(dice.uniform(0, 0.3))
            victim.start()
            counts[victim.name] = counts.get(victim.name, 0) + 1
        return counts


# So that a commit is under way at most moments.
CRASH_FLAGS = ("--report-s=0.2", "--backoff-s=0.5", "--loss=1e-4")
