"""The lab's recovery hook: it withdraws the routes over its target's cables, or restores them.

The analyzer runs it inside the bed, with the request on standard input.
"""

import fcntl
import json
import sys
from typing import Any, cast

from .channel import Channel
from .lab import Lab
from .supervisor import DIRECTORY, OPERATIONS


class _InTheBed:
    """Does what a channel would have asked the supervisor to."""

    def call(self, operation: str, arguments: dict[str, Any], timeout_s: float = 0) -> Any:
        return OPERATIONS[operation](**arguments)


def main() -> None:
    request = json.load(sys.stdin)
    applies = request["action"] == "apply"
    cables = [cable["name"] for cable in request["target"]["cables"]]
    with open(f"{DIRECTORY}/hook.lock", "w", encoding="ascii") as lock:
        fcntl.flock(lock, fcntl.LOCK_EX)
        network = Lab.attach(cast(Channel, _InTheBed())).network
        network.set_drained(request["action_id"], cables if applies else [])
    print(f"Routes {'avoid' if applies else 'take'} {request['target']['name']}.")


if __name__ == "__main__":
    main()
