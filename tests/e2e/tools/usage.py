"""Prints, as JSON, the time and each process's command line, CPU time and peak resident memory."""

import ctypes
import json
import re
import time
from contextlib import suppress
from pathlib import Path


def main() -> None:
    libc = ctypes.CDLL(None)
    processes = {}
    for folder in Path("/proc").glob("[0-9]*"):
        clock = ctypes.c_int()
        with suppress(OSError):
            peak = re.search(r"VmHWM:\s+(\d+)", (folder / "status").read_text())
            if peak and libc.clock_getcpuclockid(int(folder.name), ctypes.byref(clock)) == 0:
                processes[folder.name] = {"argv": (folder / "cmdline").read_text().split("\0"),
                                          "cpu_s": time.clock_gettime(clock.value),
                                          "peak_bytes": int(peak[1]) * 1024}
    print(json.dumps({"at_s": time.monotonic(), "processes": processes}))


if __name__ == "__main__":
    main()
