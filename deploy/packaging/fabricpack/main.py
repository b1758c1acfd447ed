"""Makes the .deb files, the agent's tarball and its OCI image from a built tree."""

import argparse
import os
import re
import sys
import tempfile
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

from .bundle import build_bundle
from .debs import PACKAGES, build_deb
from .image import build_image
from .release import PACKAGING, Release
from .tarball import build_tarball
from .tools import PackagingError


def main() -> int:
    parser = argparse.ArgumentParser(prog="deploy/packaging/build", description=__doc__)
    parser.add_argument("--build", type=Path, default=PACKAGING.parents[1] / "build",
                        metavar="DIR", help="the built tree (build)")
    parser.add_argument("--output", type=Path, metavar="DIR",
                        help="where to put them (packages, in the built tree)")
    parser.add_argument("--revision", type=_revision, default="1",
                        help="follows the version; raise it to upgrade to a new build (1)")
    options = parser.parse_args()
    os.umask(0o022)
    try:
        release = Release.of(options.build, options.revision)
        output = options.output or options.build / "packages"
        output.mkdir(parents=True, exist_ok=True)
        with tempfile.TemporaryDirectory() as scratch:
            for file in _build_all(release, Path(scratch), output):
                print(f"{file.stat().st_size / 1e6:5.1f} MB  {file}")
    except (PackagingError, OSError) as error:
        print(f"{parser.prog}: {error}", file=sys.stderr)
        return 1
    return 0


def _revision(text: str) -> str:
    if not re.fullmatch(r"[0-9][A-Za-z0-9.+~]*", text):
        raise argparse.ArgumentTypeError("use a digit, and then letters, digits, '.', '+' or '~'")
    return text


def _build_all(release: Release, scratch: Path, output: Path) -> list[Path]:
    with ThreadPoolExecutor() as pool:
        files = [pool.submit(build_deb, package, release, scratch / package.name, output)
                 for package in PACKAGES]
        bundle = scratch / "bundle"
        build_bundle(release, bundle)
        files += [pool.submit(build, release, bundle, scratch / build.__name__, output)
                  for build in (build_tarball, build_image)]
        return [file.result() for file in files]
