"""A clean Debian 12 for the VM to boot, and commands inside it."""

import hashlib
import subprocess
from collections.abc import Iterable, Sequence
from pathlib import Path

from .bed import require_tools
from .errors import LabError, Unavailable
from .sandbox import Outcome, Sandbox
from .unpacked import cached

# Where the system has this machine's files.
HOST = "/mnt"
_PATH = "/usr/local/sbin:/usr/local/bin:/usr/sbin:/usr/bin"
# An emulated CPU unpacks the root at every boot. The last is a copy of this machine's.
_LEFT_OUT = ("/usr/share/doc/*", "/usr/share/info/*", "/usr/share/locale/*", "/usr/share/man/*",
             "/usr/share/zoneinfo/*", "/usr/lib/*/gconv", "/etc/resolv.conf")


def prepare(packages: Iterable[str]) -> Path:
    """A tar file of a minimal root with systemd and `packages`, from the cache if it is there."""
    argv = ["mmdebstrap", "--quiet", "--variant=minbase", "--format=tar",
            "--include=" + ",".join(sorted({"systemd", *packages})),
            "--hook-dir=/usr/share/mmdebstrap/hooks/merged-usr",
            f'--customize-hook=chroot "$1" sh -c "rm -rf {" ".join(_LEFT_OUT)}"',
            "bookworm"]

    def bootstrap(scratch: Path) -> Path:
        require_tools(["mmdebstrap"], "package-tests")
        (scratch / "system").mkdir()
        with open(scratch / "system/root.tar", "wb") as root:
            outcome = subprocess.run([*argv, "-"], stdin=subprocess.DEVNULL, stdout=root,
                                     stderr=subprocess.PIPE, text=True)
        if outcome.returncode != 0:
            raise Unavailable(f"mmdebstrap failed ({outcome.stderr.strip()[-500:]}); it needs "
                              "Debian's archive, and root or subordinate user ids")
        return scratch / "system"

    recipe = hashlib.sha256(repr(argv).encode()).hexdigest()[:12]
    return cached(f"system-{recipe}", "base system for the VM", bootstrap) / "root.tar"


def inside(argv: Sequence[str]) -> list[str]:
    """The supervisor's command to run `argv` as the system's root, with nothing of this machine."""
    return ["nsenter", "--target", "1", "--mount", "--root", "/usr/bin/env", "-i", "--chdir=/root",
            f"PATH={_PATH}", "HOME=/root", "DEBIAN_FRONTEND=noninteractive", *argv]


class System:
    """Shell scripts in the booted system."""

    def __init__(self, sandbox: Sandbox) -> None:
        self._sandbox = sandbox

    def run(self, script: str, stdin: str = "") -> Outcome:
        return self._sandbox.run(None, inside(["sh", "-ec", script]), stdin, timeout_s=300)

    def check(self, script: str, stdin: str = "") -> str:
        """The script must succeed. Returns what it printed."""
        outcome = self.run(script, stdin)
        if outcome.code != 0:
            raise LabError(f"`{script}` exited {outcome.code}: {outcome.stdout}{outcome.stderr}")
        return outcome.stdout.strip()

    def unit(self, name: str, key: str) -> str:
        return self.check(f"systemctl show --value --property={key} {name}")
