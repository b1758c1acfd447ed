"""The programs on loopback with an authority of their own, and clients that show what they like."""

import http.client
import json
import signal
import ssl
import subprocess
from dataclasses import dataclass
from pathlib import Path

from fabriclab.lab import Json

from .programs import Daemon, ProgramTest


@dataclass(frozen=True)
class Shown:
    token: str | None = None
    identity: Path | None = None  # a key and its certificate


def value_of(scrape: str, metric: str) -> float:
    [line] = [it for it in scrape.splitlines() if it.startswith(f"fabricscope_{metric} ")]
    return float(line.split()[1])


class SecuredTest(ProgramTest):
    def setUp(self) -> None:
        super().setUp()
        self.folder = self.make_authority("credentials")
        self.admin, self.reader, self.newcomer = (
            Shown((self.folder / f"{role}.token").read_text().strip())
            for role in ("admin", "read", "enrol"))

    def make_authority(self, name: str) -> Path:
        self.succeed("ca", "init", str(self.directory / name))
        return self.directory / name

    def succeed(self, *arguments: str) -> str:
        done = self.run_program("fabricscope", *arguments)
        self.assertEqual(done.returncode, 0, done.stderr)
        return done.stdout

    def start_collector(self, config: str = "{}") -> None:
        self.collector = self.start("collector", "--credentials-dir", str(self.folder),
                                    "--config", self.write("collector.yaml", config))
        self.collector_url = f"https://127.0.0.1:{self.collector.port}"

    def start_analyzer(self) -> Daemon:
        self.analyzer = self.start("analyzer", "--credentials-dir", str(self.folder),
                                   collector_url=self.collector_url)
        self.expect_ready(self.analyzer)
        return self.analyzer

    def start_agent(self, *arguments: str) -> Daemon:
        return self.start("agent", "--credentials-dir", str(self.folder / "agent"), *arguments,
                          collector_url=self.collector_url)

    def stop(self, daemon: Daemon) -> None:
        daemon.process.send_signal(signal.SIGTERM)
        self.assertEqual(daemon.process.wait(20), 0)

    def expect_ready(self, daemon: Daemon) -> None:
        self.eventually("readiness", lambda: daemon.request("GET", "/readyz")[0] == 200)

    def log(self, role: str) -> str:
        return (self.directory / f"{role}.log").read_text()

    def expect_log(self, role: str, text: str) -> None:
        self.eventually(f"{text!r} from the {role}", lambda: text in self.log(role))

    def cli(self, *arguments: str, folder: Path | None = None
            ) -> "subprocess.CompletedProcess[str]":
        return self.run_program("fabricscope", *arguments, "--analyzer",
                                f"127.0.0.1:{self.analyzer.port}", "--credentials",
                                str(folder or self.folder))

    def connect(self, daemon: Daemon, shown: Shown = Shown()) -> http.client.HTTPSConnection:
        context = ssl.create_default_context(cafile=self.folder / "ca.crt")
        if shown.identity:
            context.load_cert_chain(shown.identity)
        return http.client.HTTPSConnection("127.0.0.1", daemon.port, timeout=10, context=context)

    def call(self, daemon: Daemon, method: str, path: str, shown: Shown,
             body: Json | None = None) -> tuple[int, str]:
        headers = {"Content-Type": "application/json"}
        if shown.token is not None:
            headers["Authorization"] = f"Bearer {shown.token}"
        connection = self.connect(daemon, shown)
        try:
            connection.request(method, path, json.dumps(body or {}) if method == "POST" else None,
                               headers)
            response = connection.getresponse()
            return response.status, response.read().decode(errors="replace")
        finally:
            connection.close()

    def metric(self, daemon: Daemon, name: str) -> float:
        return value_of(self.call(daemon, "GET", "/metrics", self.reader)[1], name)

    def openssl(self, *arguments: str | Path) -> str:
        return subprocess.run(["openssl", *arguments], check=True, capture_output=True,
                              text=True).stdout

    def ask_to_enrol(self, name: str, key: str, shown: Shown) -> tuple[int, str]:
        """`key` names a key, which is made on first use. Each claims to be gpu-02's."""
        path = self.directory / f"{key}.key"
        if not path.exists():
            self.openssl("ecparam", "-genkey", "-noout", "-name", "prime256v1", "-out", path)
        request = self.openssl("req", "-new", "-key", path, "-subj", "/CN=gpu-02")
        return self.call(self.collector, "POST", "/v1/enrol", shown,
                         {"agent": name, "signing_request": request})

    def enrol(self, name: str, key: str, shown: Shown | None = None) -> Shown:
        status, reply = self.ask_to_enrol(name, key, shown or self.newcomer)
        self.assertEqual(status, 200, reply)
        pair = (self.directory / f"{key}.key").read_text() + json.loads(reply)["certificate"]
        return Shown(identity=Path(self.write(f"{key}.pem", pair)))

    def register(self, name: str, shown: Shown, **more: object) -> tuple[int, str]:
        return self.call(self.collector, "POST", "/v1/plan", shown,
                         {"registration": {"agent": name, "epoch": 1, **more}})
