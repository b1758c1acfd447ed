"""Hash polarization and flow collisions on the kernel's own ECMP."""

import json
import time
from statistics import median

from fabriclab import Spec
from fabriclab.fabric import Link
from fabriclab.streams import JOB, Stream

from .scenario import Scenario

NAMED_WITHIN_S = 180
FIRST_POD = ["leaf-0", "leaf-1", "spine-0", "spine-1"]


class SharedSeed(Scenario):
    def test_only_its_pod_is_named_until_the_seeds_change(self) -> None:
        # A seed that is shared only after the first traces may pass for a link that is down, in a
        # fabric so small. See the limits in docs/hashing.md.
        self.start_lab(Spec(tiers=3, snmp=False), daemons=False)
        self.lab.network.set_hash_seed(FIRST_POD, 7)
        since = time.monotonic()
        self.lab.daemons.start_all()

        incident = self.expect_incident("hash_polarization", "leaf-0", NAMED_WITHIN_S, since)
        self.assertCountEqual([(it["type"], it["name"]) for it in incident["suspects"]],
                              [("switch", name) for name in FIRST_POD])
        evidence = {it["type"]: it["text"] for it in incident["evidence"]}
        self.assertRegex(evidence["unused_links"], r"spine-0:swp50->core-1:")
        self.assertIn("50%", evidence["capacity"])

        self.lab.network.set_hash_seed(FIRST_POD, None)
        self.note("each switch has its own seed")
        self.expect_resolution(incident)
        self.assertEqual([it["kind"] for it in self.incidents("all")], ["hash_polarization"])


class CollidingFlows(Scenario):
    def test_they_are_named_and_finish_sooner_on_the_planned_ports(self) -> None:
        self.start_lab(Spec(rails=1, snmp=False))
        streams = self.colliding_streams()
        uplinks = [link for link in self.lab.fabric.links_from("leaf-0")
                   if link.target.device.startswith("spine")]
        for link in uplinks:
            self.lab.throttles.start(str(link), 8)
        # A flow learns its round trip from two and a half routine reports.
        self.hold(30)
        since = time.monotonic()
        self.lab.streams.start(streams)
        shared = str(self.lab.streams.path(streams[0])[0])
        incident, = self.expect("the collision is named", lambda: [
            it for it in self.incidents() if it["kind"] == "flow_collision"], 150, since)
        self.assertEqual((incident["suspects"][0]["name"], incident["affected_jobs"]),
                         (shared, [JOB]), incident)
        for it in streams:
            self.assertIn(f"{it.src} to {it.dst} from port {it.source_port}", json.dumps(incident))
        before = self.slowest_message_s()

        plan = self.lab.query("plan", "ports", "--job", JOB)
        self.note(f"{plan['summary']} It took {plan['traces']} traces in {plan['seconds']} s.")
        self.assertEqual((plan["verdict"], plan["before"]["most_flows"],
                          plan["after"]["most_flows"]), ("optimal", 2, 1), plan)
        sent_before = {str(link): self.bytes_sent(link) for link in uplinks}
        self.lab.streams.start([Stream(it["src"], it["dst"], it["source_port"])
                                for it in plan["flows"]])
        self.expect("each flow has sent five messages",
                    lambda: all(len(self.lab.streams.seconds(it)) >= 5 for it in (0, 1)), 60)
        self.assertCountEqual([str(link) for link in uplinks
                               if self.bytes_sent(link) - sent_before[str(link)] > 4e6],
                              [it["links"][0] for it in plan["flows"]])
        after = self.slowest_message_s()
        self.note(f"a message took {before:.2f} s, and now takes {after:.2f} s")
        self.assertLess(after, 0.75 * before)

        self.assertIn("stock NCCL", self.lab.cli("plan", "ports", "gpu-[01-04]").stdout)
        refused = self.lab.cli("plan", "ports", "gpu-01", "gpu-09")
        self.assertEqual(refused.code, 2)
        self.assertIn("gpu-09", refused.stderr)

    def colliding_streams(self) -> list[Stream]:
        """They share their uplink, which is the only link that is slow."""
        first = Stream("gpu-01:eth0", "gpu-03:eth0", 61000)
        uplink = self.lab.streams.path(first)[0]
        others = (Stream("gpu-02:eth0", "gpu-04:eth0", port) for port in range(61000, 61100))
        return [first, next(it for it in others if self.lab.streams.path(it)[0] == uplink)]

    def slowest_message_s(self) -> float:
        return max(median(self.lab.streams.seconds(number)) for number in (0, 1))

    def bytes_sent(self, link: Link) -> int:
        shown, = json.loads(self.lab.sandbox.check(link.source.device, [
            "ip", "-json", "-stats", "link", "show", link.source.interface]))
        return int(shown["stats64"]["tx"]["bytes"])
