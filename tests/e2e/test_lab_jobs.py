"""A ring all-reduce runs on the lab, and each thing that slows or stops it is named rightly."""

import time

from fabriclab import Spec
from fabriclab.lab import Json

from .scenario import Scenario

_JOB = "ring-7"
# Far beyond what it takes, since the machine may be busy. The timeline shows the real times.
_PATIENCE_S = 120
# A flow learns its round trip from two and a half routine reports.
_BASELINE_S = 32


class RingAllReduce(Scenario):
    def test_a_slow_rank_a_slow_link_and_a_hang_are_told_apart(self) -> None:
        self.start_lab(Spec(snmp=False), daemons=False)
        self.lab.daemons.start_all()
        started = time.monotonic()
        self.expect_ready("collector")
        self.lab.job.start(_JOB)
        self.warm_up()
        self.expect_view("the job is healthy", verdict="healthy", hosts=self.lab.fabric.hosts)
        self.hold(3)

        rank_was_slow = self.slow_a_rank()
        self.lab.job.slow(2, 1)
        self.expect_view("no rank is named any more", culprit_ranks=[])
        time.sleep(max(0, started + _BASELINE_S - time.monotonic()))
        link, link_was_slow = self.throttle_a_link()
        self.lab.throttles.stop()
        # Times are in whole seconds, and the hang must not seem to have begun by then.
        time.sleep(2)
        self.stop_a_rank()

        self.lab.job.stop()
        for rank in range(4):
            self.assertRegex(self.lab.job.log(rank), r"\n[1-9]\d+ steps gave the right sum\n")
        self.expect_view("the job has ended", state="ended")
        then = self.lab.query("job", _JOB, "--at", rank_was_slow)
        self.assertEqual((then["verdict"], then["culprit_ranks"], then["network"]),
                         ("straggler", [2], "cleared"), then)
        then = self.lab.query("job", _JOB, "--at", link_was_slow)
        self.assertEqual((then["verdict"], then["culprit_ranks"], then["network"]),
                         ("slow_network", [], "implicated"), then)
        self.assertIn(link, [it["suspects"][0]["name"] for it in then["incidents"]])

    def slow_a_rank(self) -> str:
        """Returns the time at which it was named."""
        self.note("rank 2 computes for twice as long")
        since = time.monotonic()
        self.lab.job.slow(2, 2)
        incident = self.expect_incident("straggler", "gpu-03", _PATIENCE_S, since)
        self.assertEqual(incident["affected_jobs"], [_JOB])
        view = self.expect_view("rank 2 is named and the network cleared", since,
                                verdict="straggler", culprit_ranks=[2], culprit_hosts=["gpu-03"],
                                network="cleared")
        self.assertTrue(1.2 < view["slowdown"] < 2.5, view)
        return str(incident["detected_at"])

    def throttle_a_link(self) -> tuple[str, str]:
        """Returns the link, and the time at which it was named."""
        link = str(self.lab.job.path(1)[1])
        self.note(f"{link}, between ranks 1 and 2, is throttled")
        since = time.monotonic()
        self.lab.throttles.start(link)
        incident = self.expect_kind("latency", since)
        self.assertEqual((incident["suspects"][0]["name"], incident["affected_jobs"]),
                         (link, [_JOB]), incident)
        self.expect_view("the network is implicated", since, verdict="slow_network",
                         culprit_ranks=[], network="implicated")
        self.expect("the job's view cites the incident", lambda: incident["id"] in self.lab.query(
            "job", _JOB)["fabric"]["incidents"], _PATIENCE_S, since)
        return link, incident["detected_at"]

    def stop_a_rank(self) -> None:
        self.note("rank 0 is stopped")
        since = time.monotonic()
        self.lab.job.freeze(0)
        incident = self.expect_kind("job_hang", since)
        self.assertEqual((incident["suspects"][0]["name"], incident["affected_jobs"]),
                         ("gpu-01", [_JOB]), incident)
        view = self.expect_view("rank 0 is named", since, verdict="hang", culprit_ranks=[0])
        # The link's incident is still open, but a queue stops no job.
        self.assertNotEqual(view["network"], "implicated", view)

    def expect_kind(self, kind: str, since: float) -> Json:
        incident, = self.expect(f"an incident of kind {kind} opens",
                                lambda: [it for it in self.incidents() if it["kind"] == kind],
                                _PATIENCE_S, since)
        self.note(incident["summary"])
        return incident

    def expect_view(self, what: str, since: float | None = None, **fields: object) -> Json:
        def look() -> Json | None:
            view = self.lab.query("job", _JOB)
            return view if all(view[name] == value for name, value in fields.items()) else None
        return self.expect(what, look, _PATIENCE_S, since)

    def _state(self) -> str:
        return self.lab.cli("job", _JOB).stdout + super()._state()
