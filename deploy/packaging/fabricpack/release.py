"""The built tree that is being packaged."""

import os
import re
import time
from dataclasses import dataclass
from pathlib import Path

from .tools import PackagingError, run

PACKAGING = Path(__file__).resolve().parents[1]
LICENCE = PACKAGING.parents[1] / "LICENSE"
# Of the libraries that are compiled in, only this one asks for a notice beside binaries.
CLI11_TERMS = Path("/usr/share/doc/libcli11-dev/copyright")


@dataclass(frozen=True)
class Release:
    build: Path
    version: str
    revision: str
    architecture: str  # as Debian names it
    time: int  # of every file

    @staticmethod
    def of(build: Path, revision: str) -> "Release":
        cache = build / "CMakeCache.txt"
        if not (cache.exists() and (build / "bin/fabricscope-agent").exists()):
            raise PackagingError(f"{build} holds no built tree; run "
                                 "`cmake -B build && cmake --build build`, or give --build")
        version = re.search(r"^CMAKE_PROJECT_VERSION:\w+=(.+)$", cache.read_text(), re.MULTILINE)
        if version is None:
            raise PackagingError(f"{cache} names no version; run `cmake -B {build}`")
        epoch = os.environ.get("SOURCE_DATE_EPOCH") or str(int(time.time()))
        if not epoch.isdecimal():
            raise PackagingError(f"SOURCE_DATE_EPOCH is {epoch!r}, not a number of seconds")
        return Release(build.resolve(), version[1], revision,
                       run("dpkg", "--print-architecture").strip(), int(epoch))

    @property
    def full_version(self) -> str:
        return f"{self.version}-{self.revision}"

    def install(self, component: str, prefix: str, root: Path) -> None:
        run("cmake", "--install", self.build, "--strip", "--component", component,
            "--prefix", prefix, DESTDIR=str(root))


def write(path: Path, content: str | bytes, mode: int = 0o644) -> None:
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_bytes(content.encode() if isinstance(content, str) else content)
    path.chmod(mode)
