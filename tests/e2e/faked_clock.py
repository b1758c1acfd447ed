"""A wall clock of a program's own, by Debian's libfaketime. The machine's is left alone."""

import unittest
from pathlib import Path

DAY_S = 86400


def launcher(offset_file: str, has_jemalloc: bool = False) -> list[str]:
    """A prefix for a command. The file holds `offset`, and may change while it runs."""
    libraries = sorted(Path("/usr/lib").glob("*/faketime/libfaketimeMT.so.1"))
    if not libraries:
        raise unittest.SkipTest("there is no libfaketime; run `deploy/packages lab`")
    # libfaketime allocates as it starts, and jemalloc reads the clock as it does, so glibc's malloc
    # is put first.
    first = " libstdc++.so.6 libc.so.6" if has_jemalloc else ""
    return ["env", f"LD_PRELOAD={libraries[0]}{first}",
            f"FAKETIME_TIMESTAMP_FILE={offset_file}",
            "FAKETIME_CACHE_DURATION=1", "FAKETIME_DONT_FAKE_MONOTONIC=1"]


def offset(seconds: int) -> str:
    return f"{seconds:+d}\n"
