"""The bundle with its install script, for hosts that have systemd but are not Debian 12."""

import gzip
import shutil
from pathlib import Path

from .archive import tar_of
from .bundle import ENVIRONMENT, PREFIX
from .release import PACKAGING, Release, write


def build_tarball(release: Release, bundle: Path, scratch: Path, output: Path) -> Path:
    folder = scratch / Path(PREFIX).name
    shutil.copytree(bundle / PREFIX[1:], folder)
    write(folder / "install", (PACKAGING / "tarball/install.sh").read_text(), 0o755)
    settings = " ".join(f"{key}={value}" for key, value in ENVIRONMENT.items())
    write(folder / "libexec/fabricscope-agent",
          f'#!/bin/sh\n{settings} exec {PREFIX}/bin/fabricscope-agent "$@"\n', 0o755)
    unit = folder / "lib/systemd/system/fabricscope-agent.service"
    write(unit, unit.read_text().replace(
        "Type=notify\n", "Type=notify\n# The host's config is for the host's OpenSSL.\n"
        f"Environment={settings}\n"))

    tarball = output / f"fabricscope-agent_{release.full_version}_{release.architecture}.tar.gz"
    write(tarball, gzip.compress(tar_of(scratch, release.time), compresslevel=6, mtime=0))
    return tarball
