"""Running the programs that packaging needs."""

import os
import subprocess
from pathlib import Path


class PackagingError(Exception):
    """Shown to the user as a message, without a traceback."""


def run(*argv: str | Path, cwd: Path | None = None, **environment: str) -> str:
    """Returns what the command printed."""
    words = list(map(str, argv))
    try:
        outcome = subprocess.run(words, cwd=cwd, capture_output=True, text=True,
                                 env={**os.environ, "LC_ALL": "C", **environment})
    except FileNotFoundError:
        raise PackagingError(f"there is no {words[0]}; run `deploy/packages packaging`") from None
    if outcome.returncode != 0:
        raise PackagingError(f"`{' '.join(words)}` exited {outcome.returncode}: "
                             f"{outcome.stderr.strip()}")
    return outcome.stdout
