"""Tells the fabricscope agent on this host how long each training step takes.

    timer = StepTimer(os.environ["SLURM_JOB_ID"], dist.get_rank(), dist.get_world_size())
    for number, batch in enumerate(batches):
        with timer.step(number):
            compute(batch)
            torch.cuda.synchronize()
            with timer.communication():
                dist.all_reduce(gradients)
                torch.cuda.synchronize()
    timer.close()

GPU work is queued, so without those waits the times would be of queueing it. Steps are sent from
another thread, and dropped if the agent is away.
"""

import http.client
import json
import logging
import os
import queue
import threading
import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from urllib.parse import urlsplit

# With no step for so long it says that it is still there, for an agent that has restarted.
REMIND_SECONDS = 30.0


class StepTimer:
    def __init__(self, job: str, rank: int, ranks: int, url: str = "http://127.0.0.1:7412") -> None:
        if not url.startswith("http://"):
            raise ValueError(f"the agent's URL must be like http://127.0.0.1:7412, not {url!r}")
        self._sender = {"job": str(job), "rank": int(rank), "ranks": int(ranks), "pid": os.getpid()}
        self._agent = http.client.HTTPConnection(urlsplit(url).netloc, timeout=2)
        self._waiting: queue.Queue[dict[str, float]] = queue.Queue(256)
        self._communication = 0.0
        self._thread = threading.Thread(target=self._send_all, daemon=True)
        self._thread.start()

    @contextmanager
    def step(self, number: int) -> Iterator[None]:
        """Times one step. Its number must be the same on every rank."""
        self._communication = 0.0
        started = time.perf_counter()
        yield
        seconds = time.perf_counter() - started
        self._put({"step": int(number), "seconds": seconds,
                   "communication_seconds": min(self._communication, seconds)})

    @contextmanager
    def communication(self) -> Iterator[None]:
        """Times collectives within a step, with the wait for other ranks."""
        started = time.perf_counter()
        yield
        self._communication += time.perf_counter() - started

    def close(self) -> None:
        """Says that training is over, so that silence is no hang. Waits a second at most."""
        self._put({"finished": True})
        self._thread.join(1)

    def _put(self, fields: dict[str, float]) -> None:
        if self._waiting.full():
            with suppress(queue.Empty):
                self._waiting.get_nowait()
        with suppress(queue.Full):
            self._waiting.put_nowait(fields)

    def _send_all(self) -> None:
        warned = False
        patience = None
        while True:
            try:
                fields = self._waiting.get(timeout=patience)
            except queue.Empty:
                fields = {}
            patience = REMIND_SECONDS
            # The agent closes a connection that has lain idle, so a first failure means little.
            problem = self._post(fields, tries=2)
            if problem and not warned:
                logging.getLogger(__name__).warning("cannot report steps: %s", problem)
                warned = True
            if "finished" in fields:
                self._agent.close()
                return

    def _post(self, fields: dict[str, float], tries: int) -> str:
        body = json.dumps({**self._sender, **fields}).encode()
        problem = ""
        for _ in range(tries):
            try:
                self._agent.request("POST", "/v1/steps", body, {"Content-Type": "application/json"})
                response = self._agent.getresponse()
                answer = response.read().decode(errors="replace")
                return "" if response.status == 200 else f"{response.status} {answer}"
            except (OSError, http.client.HTTPException) as error:
                self._agent.close()
                problem = repr(error)
        return problem
