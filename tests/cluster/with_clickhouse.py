"""Runs a command with a new ClickHouse server, whose URL is in FABRICSCOPE_TEST_CLICKHOUSE."""

import os
import subprocess
import sys

from fabriclab import Unavailable, clickhouse

EXIT_SKIPPED = 77


def main() -> int:
    try:
        with clickhouse.running() as server:
            return subprocess.call(
                sys.argv[1:], env={**os.environ, "FABRICSCOPE_TEST_CLICKHOUSE": server.url})
    except Unavailable as error:
        required = os.environ.get("CI") == "true"
        print(f"{'FAILED' if required else 'skipped'}: {error}")
        return 1 if required else EXIT_SKIPPED


if __name__ == "__main__":
    sys.exit(main())
