"""Debian's ClickHouse server, unpacked and run on loopback from a folder of its own."""

import hashlib
import http.client
import socket
import subprocess
import tempfile
import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

from . import unpacked
from .bed import require_tools
from .errors import LabError, Unavailable

# Beside `default`, which has no password.
USER = "fabricscope"
PASSWORD = "a'b\"c &d=<e>:%41"

_START_TIMEOUT_S = 60


def command(folder: str) -> list[str]:
    """Raises Unavailable without the server."""

    def unpack(scratch: Path) -> Path:
        require_tools(["apt-get", "dpkg-deb"], "clickhouse")
        for package in unpacked.download(["clickhouse-server", "clickhouse-common"], scratch):
            unpacked.package_tool(["dpkg-deb", "--extract", str(package), "root"], scratch)
        return scratch / "root"

    root = unpacked.cached("clickhouse", "clickhouse-server", unpack)
    libraries = next(root.glob("usr/lib/*/libclickhouse.so*")).parent
    argv = ["env", f"LD_LIBRARY_PATH={libraries}", str(root / "usr/sbin/clickhouse-server")]
    needs = subprocess.run([*argv[:2], "ldd", argv[2]], capture_output=True, text=True).stdout
    if "not found" in needs:
        raise Unavailable("clickhouse-server lacks a library; run `deploy/packages clickhouse`")
    return [*argv, f"--config-file={folder}/config.xml"]


def files(folder: str, port: int, tls: tuple[Path, Path] | None = None) -> dict[str, str]:
    """By path. With a certificate and its key, the port takes only HTTPS."""
    listener = f"<http_port>{port}</http_port>" if tls is None else f"""
        <https_port>{port}</https_port>
        <openSSL><server>
          <certificateFile>{tls[0]}</certificateFile><privateKeyFile>{tls[1]}</privateKeyFile>
          <verificationMode>none</verificationMode>
        </server></openSSL>"""
    rights = ("<networks><ip>127.0.0.1</ip></networks><profile>default</profile>"
              "<quota>default</quota>")
    digest = hashlib.sha256(PASSWORD.encode()).hexdigest()
    return {
        f"{folder}/config.xml": f"""<yandex>
          <logger><level>warning</level><console>1</console></logger>
          <listen_host>127.0.0.1</listen_host>{listener}
          <path>{folder}/data/</path><tmp_path>{folder}/data/tmp/</tmp_path>
          <users_config>{folder}/users.xml</users_config>
          <mark_cache_size>67108864</mark_cache_size><timezone>UTC</timezone>
        </yandex>""",
        f"{folder}/users.xml": f"""<yandex>
          <profiles><default><max_threads>1</max_threads>
            <background_pool_size>4</background_pool_size></default></profiles>
          <users><default><password></password>{rights}</default>
            <{USER}><password_sha256_hex>{digest}</password_sha256_hex>{rights}</{USER}></users>
          <quotas><default></default></quotas>
        </yandex>"""}


class Server:
    """It keeps its port and its data when it is killed and started again."""

    process: "subprocess.Popen[bytes]"

    def __init__(self, folder: Path, port: int, tls: tuple[Path, Path] | None) -> None:
        self.url = f"{'https' if tls else 'http'}://127.0.0.1:{port}"
        self._port = port
        self._folder = folder
        self._argv = command(str(folder))
        for path, text in files(str(folder), port, tls).items():
            Path(path).write_text(text)

    def start(self) -> None:
        log = self._folder / "log"
        with log.open("ab") as output:
            self.process = subprocess.Popen(self._argv, stdin=subprocess.DEVNULL, stdout=output,
                                            stderr=output, cwd=self._folder)
        deadline = time.monotonic() + _START_TIMEOUT_S
        while self.process.poll() is None and time.monotonic() < deadline:
            with suppress(ConnectionError), socket.create_connection(("127.0.0.1", self._port)):
                return
            time.sleep(0.05)
        self.kill()
        raise LabError(f"ClickHouse did not start:\n{log.read_text(errors='replace')[-2000:]}")

    def kill(self) -> None:
        self.process.kill()
        self.process.wait()

    def ask(self, sql: str) -> str:
        return self.exchange(sql.encode()).decode(errors="replace").strip()

    def exchange(self, query: bytes) -> bytes:
        """Without TLS only."""
        connection = http.client.HTTPConnection("127.0.0.1", self._port, timeout=30)
        try:
            connection.request("POST", "/", query)
            response = connection.getresponse()
            answer = response.read()
        finally:
            connection.close()
        if response.status != 200:
            raise LabError(answer.decode(errors="replace").strip())
        return answer


@contextmanager
def running(tls: tuple[Path, Path] | None = None) -> Iterator[Server]:
    """A new, empty server. Raises Unavailable without the package."""
    with tempfile.TemporaryDirectory() as folder, socket.socket() as holder:
        holder.setsockopt(socket.SOL_SOCKET, socket.SO_REUSEADDR, 1)
        holder.bind(("127.0.0.1", 0))
        server = Server(Path(folder), holder.getsockname()[1], tls)
        server.start()
        try:
            yield server
        finally:
            server.kill()
