"""Starting the gNMI test server, with a certificate made for the occasion."""

import pickle
import re
import subprocess
from pathlib import Path

from .gnmi_server import Script
from .poller import PollerTest, Switch, lacking, need_tools

PASSWORD = "s3cr3t-password"
_PYTHON = "/usr/bin/python3"


def make_identity(test: PollerTest, name: str) -> Path:
    """NAME.key, NAME.crt, signed by itself for 127.0.0.1 and NAME.example, and both in NAME.pem."""
    need_tools("openssl")
    both = test.directory / f"{name}.pem"
    key, certificate = both.with_suffix(".key"), both.with_suffix(".crt")
    if not both.exists():
        subprocess.run(["openssl", "req", "-x509", "-newkey", "ec", "-pkeyopt",
                        "ec_paramgen_curve:P-256", "-nodes", "-days", "2", "-subj", f"/CN={name}",
                        "-addext", f"subjectAltName=IP:127.0.0.1,DNS:{name}.example",
                        "-keyout", key, "-out", certificate], check=True, capture_output=True)
        both.write_bytes(key.read_bytes() + certificate.read_bytes())
    return both


class GnmiSwitch:
    def __init__(self, test: PollerTest, script: Script, *flags: str, name: str = "target",
                 tls: bool = True) -> None:
        if not Path("/usr/lib/python3/dist-packages/grpc").exists():
            lacking("missing python3-grpcio; run `deploy/packages switches`")
        self._test = test
        self._name = name
        self._script = test.directory / f"{name}.script"
        self._flags = list(flags)
        if tls:
            self._flags += ["--identity", str(make_identity(test, "switch")),
                            "--password", PASSWORD]
        self.port = 0
        self.play(script)
        self.start()

    def play(self, script: Script) -> None:
        draft = self._script.with_suffix(".draft")
        draft.write_bytes(pickle.dumps(script))
        draft.replace(self._script)

    def start(self) -> None:
        (self._test.directory / f"{self._name}.log").unlink(missing_ok=True)
        self.process = self._test.spawn(
            self._name, [_PYTHON, "-B", "-m", "e2e.gnmi_server", str(self._script), *self._flags,
                         "--port", str(self.port)], {"PYTHONPATH": str(Path(__file__).parents[1])})
        self._test.await_log(self._name, self.process, "listening on")
        self.port = int(re.findall(r"listening on (\d+)", self._test.log_of(self._name))[0])

    def entry(self, name: str = "leaf", profile: str = "openconfig", password: str = PASSWORD,
              **more: str | None) -> Switch:
        """None leaves a key out."""
        keys: Switch = {
            "name": name, "profile": profile, "address": f"127.0.0.1:{self.port}",
            "ca_file": "switch.crt", "username": "operator",
            "password_file": self._test.write(f"{name}.password", password + "\n"), **more}
        return {key: value for key, value in keys.items() if value is not None}
