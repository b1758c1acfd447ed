"""The packages of the tree under test, made once for all the tests that need them."""

import fcntl
import re
import shutil
import subprocess
from pathlib import Path

from fabriclab import Spec, Unavailable
from fabriclab.bed import require_tools

from .poller import lacking

CHECKOUT = Path(__file__).resolve().parents[2]
BUILD = Path(Spec().bin_dir).parent
PREFIX = "/opt/fabricscope-agent"


def need(group: str, *tools: str) -> None:
    try:
        require_tools(tools, group)
    except Unavailable as error:
        lacking(str(error))


def call(*argv: str | Path, cwd: Path | None = None) -> str:
    outcome = subprocess.run(argv, cwd=cwd, capture_output=True, text=True)
    if outcome.returncode != 0:
        raise AssertionError(f"{argv} exited {outcome.returncode}:\n"
                             f"{outcome.stdout[-3000:]}{outcome.stderr}")
    return outcome.stdout


def folder() -> Path:
    need("packaging", "dpkg-deb", "dpkg-shlibdeps", "patchelf")
    output = BUILD / "tested-packages"
    sources = [*BUILD.glob("bin/*"), *CHECKOUT.glob("deploy/**/*")]
    with open(BUILD / "tested-packages.lock", "wb") as lock:
        fcntl.flock(lock, fcntl.LOCK_EX)
        done = output / "done"
        if not done.exists() or any(it.stat().st_mtime > done.stat().st_mtime for it in sources):
            shutil.rmtree(output, ignore_errors=True)
            call(CHECKOUT / "deploy/packaging/build", "--build", BUILD, "--output", output)
            done.touch()
    return output


def artefact(pattern: str) -> Path:
    found, = folder().glob(pattern)
    return found


def dependencies(deb: Path) -> set[str]:
    """Of alternatives, the first."""
    return set(re.findall(r"(?:^|, )([^\s,]+)", call("dpkg-deb", "--field", deb, "Depends")))


def unpack_image(bundle: Path) -> None:
    """Makes an OCI runtime bundle: rootfs and config.json."""
    need("package-tests", "umoci")
    layout = bundle.with_name("layout")
    layout.mkdir()
    call("tar", "-xf", artefact("*.oci.tar"), "-C", layout)
    tag = call("umoci", "list", "--layout", layout).strip()
    call("umoci", "unpack", "--rootless", "--image", f"{layout}:{tag}", bundle)
