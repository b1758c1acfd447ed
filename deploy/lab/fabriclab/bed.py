"""What the two beds share: a child process with a supervisor inside it."""

import os
import shutil
import socket
import subprocess
import tempfile
from collections.abc import Sequence

from .channel import Channel
from .errors import LabError, Unavailable
from .sandbox import script

# ip and nft are in /usr/sbin, which an ordinary user's PATH lacks.
PATH = os.environ.get("PATH", os.defpath) + ":/usr/sbin:/sbin"
SUPERVISOR = script("supervisor")


def require_tools(tools: Sequence[str], package_group: str) -> None:
    missing = [tool for tool in tools if shutil.which(tool, path=PATH) is None]
    if missing:
        raise Unavailable(f"missing {', '.join(missing)}; run `deploy/packages {package_group}`")


class Bed:
    """Runs `argv`, which must connect a supervisor to its standard input and output."""

    def __init__(self, argv: Sequence[str], start_timeout_s: float, stop_timeout_s: float) -> None:
        self._stop_timeout_s = stop_timeout_s
        self._console = tempfile.TemporaryFile()
        ours, theirs = socket.socketpair()
        with theirs:
            # In a session of its own, so that Ctrl-C reaches the driver alone.
            self.process = subprocess.Popen(argv, stdin=theirs.fileno(), stdout=theirs.fileno(),
                                            stderr=self._console, start_new_session=True,
                                            env={**os.environ, "PATH": PATH})
        self.channel = Channel(ours)
        try:
            self.channel.call("daemons", {}, start_timeout_s)
        except LabError as error:
            console = self.console()
            self.close()
            raise LabError(f"the lab did not start: {error}\n{console}") from None
        except BaseException:
            self.close()
            raise

    def console(self) -> str:
        """What the supervisor, and a VM's kernel, have printed."""
        file = self._console.fileno()
        return os.pread(file, os.fstat(file).st_size, 0).decode(errors="replace")

    def close(self) -> None:
        self.channel.close()
        try:
            self.process.wait(self._stop_timeout_s)
        except subprocess.TimeoutExpired:
            self.process.kill()
            self.process.wait()
        self._console.close()
