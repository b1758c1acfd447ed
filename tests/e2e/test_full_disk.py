"""A collector and an analyzer, each on a small file system that another program fills."""

from fabriclab import Spec
from fabriclab.supervisor import DIRECTORY

from .metrics import by_label
from .scenario import Scenario
from .test_storage import report_batch, stored_reports


class FullDisk(Scenario):
    def test_nothing_acknowledged_is_lost_and_both_daemons_recover_by_themselves(self):
        self.start_lab(Spec(hosts=2, hosts_per_leaf=1, rails=1, snmp=False), daemons=False)
        sandbox, daemons = self.lab.sandbox, self.lab.daemons
        for name in ("collector", "analyzer"):
            folder = f"{DIRECTORY}/data/{name}"
            sandbox.check(None, ["mkdir", "--parents", folder])
            sandbox.check(None, ["mount", "-t", "tmpfs", "-o", "size=48m", "tmpfs", folder])
            daemons.start(name)
            self.expect_ready(name)
        acknowledged, sequences = [], iter(range(1, 10_000))

        def send():
            sequence = next(sequences)
            status, body = sandbox.post(daemons.address("collector"), "/v1/reports",
                                        report_batch(sequence, 5000))
            if status == 200:
                acknowledged.append(sequence)
            return status, body

        def is_full(name):
            sandbox.run(None, ["sh", "-c", 'cat /dev/zero >> "$0"',
                               f"{DIRECTORY}/data/{name}/filler"])
            return "the disk is full" in daemons.get(name, "/readyz")[1]

        self.assertEqual(send()[0], 200)
        for name in ("analyzer", "collector"):
            self.expect(f"the {name} says so", lambda: send() and is_full(name), 60)
            errors = by_label(daemons.get(name, "/metrics")[1],
                              "fabricscope_database_errors_total", "cause")
            self.assertGreater(errors["disk_full"], 0)
        status, body = send()
        self.assertEqual(status, 503)
        self.assertIn("collector.db: the disk is full", body)
        daemons.kill("collector")
        daemons.start("collector")
        self.expect("it starts all the same",
                    lambda: daemons.get("collector", "/healthz")[0] == 200, 30)
        for name in ("collector", "analyzer"):
            sandbox.check(None, ["rm", f"{DIRECTORY}/data/{name}/filler"])
            self.expect_ready(name)
        self.assertEqual(send()[0], 200)
        daemons.kill("collector")
        daemons.start("collector")
        self.expect_ready("collector")
        stored = stored_reports(lambda path: daemons.get("collector", path))
        self.assertEqual(len(set(stored)), len(stored))
        self.assertLessEqual(set(acknowledged), set(stored))
