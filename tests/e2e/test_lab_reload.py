"""A new topology, in the middle of an incident."""

import json

from fabriclab import Spec

from .scenario import REPORTED_S, Scenario


class ReloadDuringAnIncident(Scenario):
    def test_it_stays_the_one_incident_and_learns_where_its_cable_is(self) -> None:
        self.start_lab(Spec())
        link, _ = self.lab.fabric.between("leaf-1", "spine-0")
        first = self.break_and_diagnose(str(link), 10, "packet_loss")

        # Every id changes, and so does the order of each cable's ends.
        collector = f"http://{self.lab.daemons.address('collector')}"
        topology = self.lab.query("topology", "export", "--collector", collector)
        topology["devices"] = [{**it, "rack": f"R-{it['name']}", "position": "U40"}
                               for it in reversed(topology["devices"])]
        topology["links"] = [
            {"a": it["b"], "b": it["a"], "label": f"{it['a']['port']} to {it['b']['port']}"}
            for it in reversed(topology["links"])]
        self.lab.sandbox.write("/run/lab/topology.yaml", json.dumps(topology))

        self.expect("it has its places",
                    lambda: bool(self.incidents()[0]["suspects"][0]["places"]), 30)
        self.hold(REPORTED_S, first)
        self.warm_up()
        [incident] = self.incidents()
        self.assertNotEqual(incident["topology"], first["topology"])
        explained = self.lab.cli("explain", incident["id"]).stdout
        self.assertRegex(explained, rf"{link.source} +rack R-leaf-1, position U40\n")
        self.assertRegex(explained, rf"Cable label +{link.source.interface} to ")
