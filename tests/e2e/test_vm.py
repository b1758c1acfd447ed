"""Probes over libibverbs and Soft-RoCE."""

import json
import signal

from fabriclab import Spec
from fabriclab.daemons import TRAFFIC_CLASS
from fabriclab.lab import Json
from fabriclab.supervisor import DIRECTORY

from .metrics import by_label
from .scenario import REPORTED_S, Scenario, is_trace

_ROCE_PORT = 4791
# The first byte of the base transport header: UD SEND, without and with immediate data.
_UD_SEND_OPCODES = {0x64, 0x65}
_RC_SEND = 0x04
_PINGPONG_PORT = "18515"


class RoceScenario(Scenario):
    def check_transport(self) -> None:
        nics = self.nics()
        self.assertCountEqual(nics, [str(link.source) for link in self.lab.fabric.nic_links()])
        for name, nic in nics.items():
            self.assertEqual((nic["up"], nic["transport"], nic["source_port_rule"]),
                             (True, "verbs", "queue_pair"), name)

    def check_counters(self) -> None:
        """Soft-RoCE's own counters are read, and those about loss have the common names."""
        def scrape() -> str | None:
            text = self.lab.daemons.get("gpu-01", "/metrics")[1]
            sent = by_label(text, "fabricscope_nic_driver_value", "name").get("sent_pkts")
            return text if sent else None
        text = self.expect("hw_counters show the probes", scrape, 45)
        for name in ("retransmits", "rx_sequence_naks", "rx_out_of_sequence", "retries_exceeded"):
            self.assertEqual(by_label(text, f"fabricscope_nic_{name}_total", "device"), {"rxe0": 0})

    def check_wire(self) -> None:
        """What leaves the first NIC is RoCEv2, from the source ports that `path` gives."""
        # A flow that is proposed and dropped within one capture is in neither claim: try again.
        self.expect("the source ports on the wire are the claimed ones", self._wire_matches, 120)

    def check_connection(self, *hosts: str) -> None:
        """A job that tells nothing is found from its queue pairs, which fix its source port."""
        links = [self.lab.fabric.links_from(host)[0] for host in hosts]
        self.lab.job.declare("pingpong", list(hosts))
        for host, link in zip(hosts, links):
            server = [] if host == hosts[0] else ["127.0.0.1"]
            self.lab.sandbox.spawn(f"pingpong-{host}", None, [
                "ibv_rc_pingpong", "--ib-dev", link.source.name, "--gid-idx", "1", "--events",
                "--size", "64", "--iters", "100000", *server], f"{DIRECTORY}/pingpong-{host}.log")
            if not server:
                self.expect("the server listens", lambda: self.lab.sandbox.check(
                    None, ["ss", "-Hltn", "sport", _PINGPONG_PORT]), 60)
        switch = links[0].target
        packets = self.expect("the connection carries traffic", lambda: [
            packet for packet in self.capture(switch.device, switch.interface, 0.5)
            if packet["destination_port"] == _ROCE_PORT and packet["first_byte"] == _RC_SEND], 60)
        # Their queue pairs stay connected, and the emulated CPU is free again.
        for host in hosts:
            self.lab.sandbox.send_signal(f"pingpong-{host}", signal.SIGSTOP)

        def look() -> Json | None:
            fabric = self.lab.query("job", "pingpong")["fabric"]
            return dict(fabric) if fabric["flows"] == 1 else None
        fabric = self.expect("the job's one connection is found", look, 90)
        self.assertEqual(fabric["nics"], 2)
        pair = json.loads(self.lab.sandbox.check(
            None, ["rdma", "--json", "resource", "show", "qp", "type", "RC"]))[0]
        # The analyzer's rule, for numbers whose product fits a flow label.
        label = pair["lqpn"] * pair["rqpn"]
        self.assertEqual(_values(packets, "source_port"), {0xC000 | (label & 0x3FFF) ^ label >> 14})
        for host in hosts:
            self.lab.sandbox.send_signal(f"pingpong-{host}", signal.SIGKILL)
        self.lab.job.declare("pingpong", list(hosts), ended=True)

    def _wire_matches(self) -> bool:
        link = self.lab.fabric.nic_links()[0]
        before = self._claimed_ports(link.source.device)
        packets = [packet for packet in self.capture(link.target.device, link.target.interface, 5)
                   if not is_trace(packet)]
        after = self._claimed_ports(link.source.device)

        self.assertGreater(len(packets), 50)
        self.assertEqual(_values(packets, "source"), {link.source.address})
        self.assertEqual(_values(packets, "destination_port"), {_ROCE_PORT})
        self.assertLessEqual(_values(packets, "first_byte"), _UD_SEND_OPCODES)
        self.assertEqual(_values(packets, "traffic_class"), {TRAFFIC_CLASS})
        seen = {(packet["destination"], packet["source_port"]) for packet in packets}
        unclaimed, unseen = seen - (before | after), (before & after) - seen
        self.note(f"{len(packets)} RoCEv2 packets left {link.source} with {len(seen)} pairs of "
                  f"destination and source port; not claimed: {sorted(unclaimed)}; "
                  f"claimed but not seen: {sorted(unseen)}")
        return not unclaimed and not unseen

    def _claimed_ports(self, host: str) -> set[tuple[str, int]]:
        return {(peer.source.address, flow["forward"]["source_port"])
                for peer in self.lab.fabric.nic_links() if peer.source.device != host
                for flow in self.lab.query("path", host, str(peer.source))["flows"]}


class RoceOnIpv4(RoceScenario):
    def test_survives_host_events_and_names_a_lossy_link(self) -> None:
        self.start_lab(Spec.for_vm())
        self.check_transport()
        self.check_wire()
        self.check_counters()

        self.assertIn(self.burst("gpu-01", "gpu-03", 1000)["sent"], range(10, 61))

        nic = "gpu-02:rxe1"
        old_ports = _values(self.expect_traffic_from(nic, _ROCE_PORT), "source_port")
        self.note("the agent of gpu-02 restarts")
        self.lab.daemons.restart("gpu-02")
        # Soft-RoCE derives the source port from the queue pair number.
        new_ports = _values(self.expect_traffic_from(nic, _ROCE_PORT), "source_port")
        self.assertTrue(new_ports - old_ports, "the queue pairs did not change")

        # The restart has also set its queue pair numbers apart from the others'.
        self.check_connection("gpu-02", "gpu-04")

        nic = "gpu-03:rxe2"
        self.note(f"{nic} loses its address, and so its GID")
        self.tolerate("misconfiguration", nic)
        self.lab.network.set_nic_addressed(nic, False)
        self.expect_nic(nic, up=False)
        self.note(f"{nic} gets it back")
        self.lab.network.set_nic_addressed(nic, True)
        self.expect_nic(nic, up=True)
        self.expect_traffic_from(nic, _ROCE_PORT)
        self.hold(REPORTED_S)
        self.warm_up()

        _, link = self.lab.fabric.between("leaf-0", "spine-0")
        incident = self.break_and_diagnose(str(link), 5, "packet_loss")
        self.heal_and_resolve(incident)


class RoceOnIpv6(RoceScenario):
    def test_names_a_black_hole_with_ports_named_by_interface(self) -> None:
        self.start_lab(Spec.for_vm(ipv6=True, netdev_names=True))
        self.check_transport()
        self.check_wire()
        self.break_and_diagnose(str(self.lab.fabric.nic_link("gpu-04:eth3")), 100, "black_hole")


def _values(packets: list[Json], field: str) -> set[object]:
    return {packet[field] for packet in packets}
