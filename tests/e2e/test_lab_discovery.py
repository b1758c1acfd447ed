"""Labs whose collector is told less than the whole truth."""

import json
import time

from fabriclab import Fault, Spec
from fabriclab.fabric import Link
from fabriclab.lab import Json

from .scenario import DETECTION_S, Scenario

# Readings, surveys, traces and a new version of the topology each wait for the one before.
LEARNING_S = 90


class Discovery(Scenario):
    def topology(self) -> Json:
        collector = f"http://{self.lab.daemons.address('collector')}"
        return self.lab.query("topology", "export", "--collector", collector)

    def expect_cables(self, what: str, *keys: str) -> None:
        """The collector has the lab's cables and no others, going by these keys of their ends."""
        def look() -> bool:
            return wanted == {frozenset(tuple(it[end].get(key) for key in keys) for end in "ab")
                              for it in self.topology()["links"]}

        wanted = {frozenset(tuple(getattr(port, "name" if key == "port" else key) for key in keys)
                            for port in (it.source, it.target)) for it in self.lab.fabric.cables}
        self.expect(what, look, LEARNING_S)
        self.warm_up()

    def lose_packets(self, link: Link) -> Json:
        """Returns the first suspect of the one incident that follows."""
        self.assertEqual(self.incidents(), [])
        self.lab.faults.inject(str(link), Fault(10))
        self.note(f"{link} starts losing 10%")
        incidents = self.expect("an incident opens", self.incidents, DETECTION_S)
        self.assertEqual([it["kind"] for it in incidents], ["packet_loss"], incidents)
        return dict(incidents[0]["suspects"][0])


class NoFileButLldp(Discovery):
    def test_a_lossy_link_has_its_real_name(self) -> None:
        self.start_lab(Spec(topology="none", lldp=True))
        self.expect_cables("every cable is known by name", "device", "port")
        self.break_and_diagnose(str(self.lab.fabric.between("leaf-1", "spine-0")[1]), 10,
                                "packet_loss")


class LldpOnHostsAlone(Discovery):
    def test_leaves_and_their_host_ports_get_their_real_names(self) -> None:
        self.start_lab(Spec(topology="none", snmp=False, lldp=True))
        wanted = {frozenset(map(str, (it.source, it.target))) for it in self.lab.fabric.nic_links()}
        self.expect("each NIC's cable is known by name", lambda: wanted <= {
            frozenset(f"{it[end]['device']}:{it[end]['port']}" for end in "ab")
            for it in self.topology()["links"]}, LEARNING_S)


class NothingButTraces(Discovery):
    def test_a_lossy_link_is_named_by_its_addresses(self) -> None:
        self.start_lab(Spec(topology="none", snmp=False))
        self.expect_cables("every cable is known by its addresses", "address")
        link = self.lab.fabric.between("leaf-1", "spine-0")[1]
        ends = []
        for port in (link.source, link.target):
            own = "|".join(it.source.address for it in self.lab.fabric.links_from(port.device))
            ends.append(f"switch-({own}):{port.address}")
        suspect = self.lose_packets(link)
        self.assertEqual(suspect["type"], "link")
        self.assertRegex(suspect["name"], f"^{'->'.join(ends)}$")


class SheetWithoutAddresses(Discovery):
    def test_a_lossy_link_has_its_real_name(self) -> None:
        self.start_lab(Spec(topology="sheet"))
        self.assertNotIn("address", self.lab.sandbox.read("/run/lab/topology.yaml"))
        self.break_and_diagnose(str(self.lab.fabric.between("spine-1", "leaf-2")[0]), 10,
                                "packet_loss")


class SwappedCables(Discovery):
    def accepted(self) -> list[Json]:
        outcome = self.lab.cli("accept", "gpu-01", "--for", "1s", "--require", "cabling",
                               "--ignore", "speed,errors,flaps,load,loss", "--json")
        cables = list(json.loads(outcome.stdout)["cables"])
        self.assertEqual((outcome.code, [it["verdict"] for it in cables].count("failed")), (3, 2))
        return cables

    def test_one_incident_names_both_until_they_are_swapped_back(self) -> None:
        self.start_lab(Spec(lldp=True))
        self.assertEqual(self.incidents(), [])
        plugs = "leaf-0:swp49", "leaf-0:swp51"
        planned = [it for it in self.lab.fabric.cables if str(it.source) in plugs]
        since = time.monotonic()
        seen = self.lab.swap(*plugs)
        incident, = self.expect("an incident opens", self.incidents, LEARNING_S, since)
        self.assertEqual(incident["kind"], "miscabling", incident)
        named = {frozenset(it["name"].replace("<", "").split("->"))
                 for it in incident["suspects"] if it["type"] == "link"}
        self.assertIn(named, [{frozenset((str(it.source), str(it.target))) for it in cables}
                              for cables in (planned, seen)], incident)
        self.expect("`accept` fails those two, and has LLDP's word for the rest", lambda: named == {
            frozenset(it["name"].split("<->")) for it in self.accepted()
            if it["verdict"] == "failed" or not it["criteria"][0]["reason"].startswith("LLDP")}, 40)
        self.lab.swap(*plugs)
        self.note("they are swapped back")
        self.expect_resolution(incident)


class EveryHopSilent(Discovery):
    def test_a_lossy_nic_is_named(self) -> None:
        self.start_lab(Spec(topology="none", snmp=False, silent=True))
        nics = self.lab.fabric.nic_links()
        self.expect("every NIC is in the topology", lambda: {str(it.source) for it in nics} <= {
            f"{it[end]['device']}:{it[end]['port']}"
            for it in self.topology()["links"] for end in "ab"}, LEARNING_S)
        suspect = self.lose_packets(nics[0])
        self.assertEqual((suspect["type"], suspect["name"]), ("nic", "gpu-01:eth0"))
