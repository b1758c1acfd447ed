"""Running an agent as a poller, against servers that the test starts on loopback."""

import json
import os
import re
import subprocess
import unittest
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import IO, Any, NoReturn

from fabriclab import Spec, Unavailable, unpacked
from fabriclab.bed import require_tools
from fabriclab.daemons import program

from .programs import Daemon, ProgramTest

# An entry of the agent's `switches`.
Switch = dict[str, Any]


def lacking(reason: str) -> NoReturn:
    if os.environ.get("CI") == "true":
        raise AssertionError(reason)
    raise unittest.SkipTest(reason)


def sample(name: str, kind: str = "net") -> Path:
    """A recording of a real switch, or of a real job."""
    folder = os.environ.get("FABRICSCOPE_SAMPLES")
    if not folder or not (Path(folder) / kind / name).exists():
        lacking(f"FABRICSCOPE_SAMPLES names no folder with {kind}/{name}")
    return Path(folder).resolve() / kind / name


def need_tools(*tools: str) -> None:
    try:
        require_tools(tools, "switches")
    except Unavailable as error:
        lacking(str(error))


def need_server(name: str) -> str:
    try:
        return str(unpacked.server(name))
    except Unavailable as error:
        lacking(str(error))


def topology_of(switches: Sequence[str], port: str = "swp1") -> str:
    """Each switch has one host, on `port`."""
    return json.dumps({
        "version": 1,
        "devices": [{"name": name, "role": "switch"} for name in switches]
        + [{"name": f"host-{name}", "role": "host"} for name in switches],
        "links": [{"a": {"device": f"host-{name}", "port": "absent0"},
                   "b": {"device": name, "port": port}} for name in switches]})


class Polled:
    """What an agent has printed or served, and what it has logged. Counts stay whole."""

    def __init__(self, text: str, log: str) -> None:
        self.text = text
        self.log = log

    def port(self, switch: str, port: str) -> dict[str, float | str]:
        """Such as {"rx_bytes": 7, "rx_pfc_frames[3]": 1, "transceiver": "XY12"}."""
        values: dict[str, float | str] = {}
        labels = re.escape(f'device="{switch}",port="{port}"')
        for name, more, value in re.findall(
                rf"^fabricscope_switch_(\w+?)(?:_by_[a-z]+)?(?:_total)?\{{{labels}(.*)\}} (\S+)$",
                self.text, re.MULTILINE):
            others = dict(re.findall(r'(\w+)="([^"]*)"', more))
            if name == "info":
                values |= others
            else:
                key = name + "".join(f"[{index}]" for index in others.values())
                values[key] = int(value) if value.isdigit() else float(value)
        return values

    def ports(self, switch: str) -> set[str]:
        return set(re.findall(rf'device="{re.escape(switch)}",port="([^"]*)"', self.text))

    def sources(self, metric: str = "up") -> dict[str, float]:
        return {name: float(value) for name, value in re.findall(
            rf'^fabricscope_counter_source_{metric}\{{source="(.*)"\}} (\S+)', self.text,
            re.MULTILINE)}

    def problem(self, switch: str) -> str:
        """The last that was logged."""
        return str(["", *re.findall(rf" {re.escape(switch)}: cannot read .*", self.log)][-1])


class PollerTest(ProgramTest):
    maxDiff = None

    def spawn(self, name: str, argv: Sequence[str], env: Mapping[str, str] | None = None,
              stdin: int | IO[bytes] = subprocess.DEVNULL) -> "subprocess.Popen[bytes]":
        """A server that ends with the test, and logs to NAME.log."""
        with (self.directory / f"{name}.log").open("ab") as log:
            process = subprocess.Popen(argv, stdin=stdin, stdout=log, stderr=log,
                                       cwd=self.directory, env={**os.environ, **(env or {})})
        self.enterContext(process)
        self.addCleanup(process.kill)
        return process

    def log_of(self, name: str) -> str:
        return (self.directory / f"{name}.log").read_text(errors="replace")

    def await_log(self, name: str, process: "subprocess.Popen[bytes]", text: str) -> None:
        self.eventually(f"{name} to say '{text}'",
                        lambda: process.poll() is not None or text in self.log_of(name))
        self.assertIn(text, self.log_of(name))

    def agent_flags(self, name: str, switches: Sequence[Switch], **more: Any) -> list[str]:
        config = self.write(f"{name}.yaml", json.dumps(
            {"switches": switches, "log_level": "debug", **more}))
        sysfs = self.directory / "no-nics"
        sysfs.mkdir(exist_ok=True)
        return ["--config", config, "--sysfs-root", str(sysfs)]

    def once(self, *switches: Switch, wrapper: Sequence[str] = (), **more: Any) -> Polled:
        outcome = subprocess.run(
            [*wrapper, program(Spec(), "fabricscope-agent"), "--once",
             *self.agent_flags("once", switches, **more)],
            capture_output=True, text=True, timeout=60, cwd=self.directory)
        self.assertEqual(outcome.returncode, 0, outcome.stderr)
        return Polled(outcome.stdout, outcome.stderr)

    def start_collector(self, switches: Sequence[Switch]) -> Daemon:
        self.write("topology.yaml", topology_of([switch["name"] for switch in switches]))
        return self.start("collector")

    def start_poller(self, *switches: Switch, name: str = "poller",
                     collector: Daemon | None = None, interval_s: int = 1,
                     wrapper: Sequence[str] = ()) -> "Poller":
        collector = collector or self.start_collector(switches)
        port = self.reserve_port()
        process = self.spawn(name, [
            *wrapper, program(Spec(), "fabricscope-agent"), "--name", name,
            "--listen", f"127.0.0.1:{port}", "--collector", collector.url,
            "--data-dir", str(self.directory / name),
            *self.agent_flags(name, switches, counter_interval_s=interval_s)])
        return Poller(self, name, Daemon(process, port))

    def assert_has(self, values: Mapping[str, float | str], wanted: Mapping[str, object]) -> None:
        """None stands for a value that must be absent."""
        self.assertEqual({key: values.get(key) for key in wanted}, wanted)


class Poller:
    def __init__(self, test: PollerTest, name: str, daemon: Daemon) -> None:
        self._test = test
        self.name = name
        self.daemon = daemon

    def scrape(self) -> Polled:
        return Polled(self.daemon.request("GET", "/metrics")[1], self._test.log_of(self.name))

    def await_sources(self, wanted: Mapping[str, int]) -> Polled:
        """Until it reads just these switches, each with success (1) or not (0)."""
        self._test.eventually(f"{self.name} to have {wanted}",
                              lambda: self.scrape().sources() == wanted)
        return self.scrape()

    def await_value(self, switch: str, port: str, key: str,
                    value: float | None) -> dict[str, float | str]:
        self._test.eventually(f"{key} of {switch}:{port} to be {value}",
                              lambda: self.scrape().port(switch, port).get(key) == value)
        return self.scrape().port(switch, port)
