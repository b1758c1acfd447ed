"""Debian packages that are unpacked into the user's cache, since installing them would start a
service or change how this machine boots."""

import fcntl
import os
import subprocess
import sys
import tempfile
from collections.abc import Callable
from pathlib import Path

from .bed import require_tools
from .errors import Unavailable

# Each is in the package of its name. Their libraries are in the `switches` group of packages.
_SERVERS = {"snmpd": "usr/sbin", "lldpd": "usr/sbin", "opensm": "usr/sbin",
            "prometheus": "usr/bin", "prometheus-node-exporter": "usr/bin"}


def server(name: str) -> Path:
    """The program of one of the servers above. Raises Unavailable without it."""

    def unpack(scratch: Path) -> Path:
        require_tools(["apt-get", "dpkg-deb"], "switches")
        package, = download([name], scratch)
        package_tool(["dpkg-deb", "--extract", str(package), "root"], scratch)
        return scratch / "root"

    program = cached(name, name, unpack) / _SERVERS[name] / name
    libraries = subprocess.run(["ldd", program], capture_output=True, text=True).stdout
    if "not found" in libraries:
        raise Unavailable(f"{name} lacks a library; run `deploy/packages switches`")
    return program


def cached(name: str, what: str, build: Callable[[Path], Path], origin: str = "Debian") -> Path:
    """A folder of the cache. If it is missing, `build` makes it inside a scratch folder."""
    cache = Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache") / "fabricscope"
    folder = cache / name
    cache.mkdir(parents=True, exist_ok=True)
    with open(cache / f"{name}.lock", "wb") as lock:
        fcntl.flock(lock, fcntl.LOCK_EX)
        if not folder.exists():
            print(f"Fetching {origin}'s {what} into {folder}", file=sys.stderr)
            with tempfile.TemporaryDirectory(dir=cache) as scratch:
                build(Path(scratch)).rename(folder)
    return folder


def download(packages: list[str], directory: Path) -> list[Path]:
    package_tool(["apt-get", "download", *packages], directory)
    return sorted(directory.glob("*.deb"))


def package_tool(argv: list[str], directory: Path) -> str:
    outcome = subprocess.run(argv, cwd=directory, capture_output=True, text=True,
                             env={**os.environ, "LC_ALL": "C"})
    if outcome.returncode != 0:
        raise Unavailable(f"`{' '.join(argv)}` failed ({outcome.stderr.strip()}); "
                          "run `apt-get update`")
    return outcome.stdout
