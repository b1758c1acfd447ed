"""A bed on this machine's kernel: private network, mount and PID namespaces."""

import os
import subprocess

from .bed import SUPERVISOR, Bed, require_tools
from .errors import Unavailable

_UNSHARE = ["unshare", "--net", "--mount", "--pid", "--fork", "--kill-child", "--mount-proc"]


def start() -> Bed:
    return Bed([*check(), *SUPERVISOR, "namespaces"], start_timeout_s=30, stop_timeout_s=20)


def check() -> list[str]:
    """Raises Unavailable unless the bed can run here. Returns the command that isolates it."""
    require_tools(["unshare", "nsenter", "mount", "ip", "tc", "nft"], "lab")
    # In a user namespace root could not read a checkout in another user's home.
    choices = [_UNSHARE] if os.geteuid() == 0 else []
    for command in [*choices, [*_UNSHARE, "--map-root-user"]]:
        trial = subprocess.run([*command, "true"], capture_output=True, text=True)
        if trial.returncode == 0:
            return command
    raise Unavailable(f"cannot create namespaces ({trial.stderr.strip()}); allow user namespaces, "
                      "or run as root with CAP_SYS_ADMIN")


def enter_command(unshare_pid: int) -> list[str]:
    """A prefix that runs a command in the bed with the caller's terminal."""
    namespaces = f"/proc/{unshare_pid}/ns"
    command = ["nsenter", f"--net={namespaces}/net", f"--mount={namespaces}/mnt",
               f"--pid={namespaces}/pid_for_children"]
    if not os.path.samefile(f"{namespaces}/user", "/proc/self/ns/user"):
        command += [f"--user={namespaces}/user", "--preserve-credentials"]
    return [*command, "--"]
