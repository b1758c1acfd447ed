"""burst.py COLLECTOR AGENT HOST PROBES PORT_ID...: asks for a burst from HOST to one of the ports.

Prints how long the agent took to start it, and how many probes it then sent, as JSON.
"""

import http.client
import json
import re
import sys
import time
from typing import Any

_SENT = re.compile(r"^fabricscope_agent_burst_probes_sent_total\S* (\S+)", re.MULTILINE)


def call(address: str, path: str, body: object = None) -> str:
    connection = http.client.HTTPConnection(address, timeout=10)
    try:
        if body is None:
            connection.request("GET", path)
        else:
            connection.request("POST", path, json.dumps(body), {"Content-Type": "application/json"})
        response = connection.getresponse()
        text = response.read().decode()
        if response.status != 200:
            sys.exit(f"{path} answered {response.status}: {text}")
        return text
    finally:
        connection.close()


def read_log(collector: str) -> list[dict[str, Any]]:
    batch = json.loads(call(collector, "/v1/log?since=0"))
    records = list(batch["records"])
    while int(records[-1]["cursor"]) < int(batch["head"]):
        records += json.loads(call(collector, f"/v1/log?after={records[-1]['cursor']}"))["records"]
    return records


def sent_by(agent: str) -> int:
    return round(sum(map(float, _SENT.findall(call(agent, "/metrics")))))


def main(collector: str, agent: str, host: str, probes: int, ports: list[int]) -> None:
    records = read_log(collector)
    plans = [it["plan"] for it in records if it.get("plan", {}).get("agent") == host]
    # The newest flows may be proposals that are about to be taken back.
    flow = next(flow for flow in plans[-1]["flows"] if flow["dst"] in ports)
    before = sent_by(agent)
    asked_at = time.monotonic()
    call(collector, "/v1/probes", {"topology_version": records[0]["topology"]["version"],
                                   "bursts": [{"flow": flow["id"], "probes": probes}]})
    while sent_by(agent) == before and time.monotonic() - asked_at < 2:
        time.sleep(0.01)
    started_s = time.monotonic() - asked_at
    time.sleep(1.5)
    print(json.dumps({"started_s": started_s, "sent": sent_by(agent) - before}))


if __name__ == "__main__":
    main(sys.argv[1], sys.argv[2], sys.argv[3], int(sys.argv[4]), list(map(int, sys.argv[5:])))
