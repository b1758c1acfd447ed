"""`fabricscope plan rings`, and what `job diagnose` makes of the same layouts."""

import dataclasses
import itertools
import json
import os
import re
from pathlib import Path

from .programs import ProgramTest
from .ring_model import NODE_TYPES, NodeType, bus_bandwidth, unsplit_order

H100, H800 = NODE_TYPES["H100, 8 x 400G"], NODE_TYPES["H800, 8 x 400G"]
HOSTS = ["n1", "n2", "n3"]


class Planning(ProgramTest):
    def run_plan(self, xml, *flags):
        return self.run_program("fabricscope", "plan", "rings", "n[1-3]", "--layout",
                                self.write("topo.xml", xml), *flags)

    def plan(self, xml, *flags):
        done = self.run_plan(xml, "--json", *flags)
        self.assertEqual(done.returncode, 0, done.stderr)
        return json.loads(done.stdout)

    def refusal(self, xml, *flags):
        done = self.run_plan(xml, *flags)
        self.assertEqual((done.returncode, done.stdout), (2, ""))
        return done.stderr


class Plans(Planning):
    def test_a_ring_that_the_network_bounds_is_left_as_it_is(self):
        plan = self.plan(H100.xml())
        self.assertEqual((plan["unsplit"]["bound_by"], plan["planned"]["logical_nodes"],
                          plan["hops_across_rails"]), ("network", 1, []))
        self.assertEqual([it["host"] for it in plan["order"]], HOSTS)

    def test_one_bound_inside_is_split_and_changes_rails_once_for_each_part(self):
        plan = self.plan(NODE_TYPES["6 NVLinks, 8 x 400G"].xml())
        self.assertEqual((plan["unsplit"]["bound_by"], plan["unsplit"]["bottleneck"]),
                         ("inside", "the NVLinks of n1"))
        self.assertEqual([(it["host"], it["first_rank"], it["gpus"]) for it in plan["order"]],
                         [(host, 12 * part + 4 * at, list(range(4 * part, 4 * part + 4)))
                          for part in (0, 1) for at, host in enumerate(HOSTS)])
        self.assertEqual([(it["from_rank"], it["to_rank"], it["from_nics"][0], it["to_nics"][0])
                          for it in plan["hops_across_rails"]],
                         [(11, 12, "n3:mlx5_0", "n1:mlx5_4"), (23, 0, "n3:mlx5_4", "n1:mlx5_0")])
        text = self.run_plan(H800.xml(), "--inside-rate", "120GB/s").stdout
        self.assertRegex(text, r"12-15 +n1 +1 +4,5,6,7 +mlx5_4,mlx5_5,mlx5_6,mlx5_7\n")
        self.assertIn("NCCL_HOSTID", text)

    def test_but_not_where_rails_are_not_joined(self):
        plan = self.plan(NODE_TYPES["6 NVLinks, 8 x 400G"].xml(), "--across-rails", "0")
        self.assertEqual(plan["planned"]["logical_nodes"], 1)

    def test_simulated_channels_get_what_is_predicted_and_never_less_than_unsplit(self):
        gains = []
        kinds = [NodeType(90, *it) for it in itertools.product((2, 4, 8, 12), (2, 4, 8),
                                                               (100, 400))]
        for kind in [*NODE_TYPES.values(), *kinds, NodeType(90, 4, 6, 400, gpus=6)]:
            plan = self.plan(kind.xml())
            unsplit = bus_bandwidth(kind, unsplit_order(kind, HOSTS))
            planned = bus_bandwidth(kind, plan["order"])
            self.assertGreaterEqual(planned, unsplit, kind)
            self.assertAlmostEqual(plan["unsplit"]["bus_gb_per_s"] / unsplit, 1, 2, kind)
            self.assertAlmostEqual(plan["planned"]["bus_gb_per_s"] / planned, 1, 2, kind)
            gains.append(planned / unsplit)
        self.assertGreater(max(gains), 1.3)

    def test_a_host_without_one_nic_or_with_a_slow_slot_is_named(self):
        lacking = self.write("lacking.xml", H100.xml(without_nic=2))
        plan = self.plan(H100.xml(), "--layout", f"n2={lacking}")
        self.assertEqual((plan["unsplit"]["bottleneck"], plan["hops_across_rails"]),
                         ("the NICs of n2", []))
        slow = self.write("slow.xml", re.sub(r'(0x020700" link_speed=")32', r"\g<1>16", H100.xml()))
        plan = self.plan(H100.xml(), "--layout", f"n3={slow}")
        self.assertEqual((plan["unsplit"]["bound_by"], plan["unsplit"]["bottleneck"]),
                         ("inside", "the NICs' PCIe links of n3"))

    def test_pairs_with_a_bridge_leave_by_both_their_pcie_links(self):
        def bridged(found):
            peer = 16 + (int(found[1]) ^ 1)
            return f'{found[0]}<nvlink target="0000:{peer:02X}:00.0" count="12" tclass="0x030200"/>'
        xml = re.sub(r'<gpu dev="(\d)"[^>]*>', bridged, NodeType(80, 0, 4, 800).xml())
        inside = [it["inside_gb_per_s"] for it in self.plan(xml, "--nic-rate", "1GB/s")["splits"]]
        self.assertEqual((inside[0], inside[1], inside[3], inside[7]), (44, 96, 96, 48))

    def test_the_cabling_shows_a_hop_between_swapped_rails(self):
        def topology(swapped):
            return self.write("fabric.json", json.dumps({"version": 1, "devices": [
                *({"name": f"n{it}", "role": "host"} for it in range(8)),
                *({"name": f"leaf-{it}", "role": "switch"} for it in range(8))], "links": [
                {"a": {"device": f"n{host}", "port": f"mlx5_{nic}"},
                 "b": {"device": f"leaf-{nic ^ (host == swapped and nic < 2)}", "port": f"p{host}"}}
                for host in range(8) for nic in range(8)]}))
        plan = self.plan(H100.xml(), "--topology", topology(None))
        self.assertEqual(plan["hops_across_rails"], [])
        plan = self.plan(H100.xml(), "--topology", topology(2), "--across-rails", "0.5")
        self.assertEqual([(it["from_rank"], it["to_nics"]) for it in plan["hops_across_rails"]],
                         [(7, ["n2:mlx5_0", "n2:mlx5_1"]), (15, ["n3:mlx5_0", "n3:mlx5_1"])])
        self.assertEqual(plan["unsplit"]["bus_gb_per_s"], 350)

    def test_a_management_nic_is_left_out(self):
        xml = H100.xml().replace("</cpu>", '<nic><net name="eth0" speed="-1"/></nic></cpu>', 1)
        self.assertIn("eth0", self.plan(xml)["warnings"][0])
        self.assertEqual(self.plan(xml, "--nics", "mlx5_0,mlx5_4")["unsplit"]["network_gb_per_s"],
                         100)

    def test_clouds_files_of_hints_need_the_rates_and_then_give_a_plan(self):
        if not (samples := os.environ.get("FABRICSCOPE_SAMPLES")):
            self.skipTest("FABRICSCOPE_SAMPLES is not set")
        for name, nics in (("aws-p4d", 4), ("aws-p4de", 4), ("azure-ndv2", 1), ("azure-ndv4", 8),
                           ("azure-ndv5", 8)):
            xml = (Path(samples) / "net" / "nccl-topo" / f"{name}.xml").read_text()
            self.assertRegex(self.refusal(xml), "NVLinks.*--inside-rate.*speed.*--nic-rate")
            plan = self.plan(xml, "--inside-rate", "240GB/s", "--nic-rate", "80Gb/s")
            self.assertEqual((plan["unsplit"]["bus_gb_per_s"], len(plan["order"][0]["gpus"])),
                             (10 * nics, 8), name)


class BadInput(Planning):
    def test_a_layout_without_the_needed_rates_is_refused_with_the_reason(self):
        pcie = NODE_TYPES["PCIe only, 4 x 400G"].xml()
        for xml, reason in (
                (H100.xml().replace('speed="400000"', 'speed="-1"'), "lacks the speed of mlx5_0"),
                (re.sub("<gpu.*?</gpu>", "", H100.xml()), "lacks the NVLinks"),
                (pcie.replace("32.0 GT/s PCIe", "Unknown"), "lacks the PCIe rate of GPU 0"),
                (pcie.replace("GenuineIntel", "Other"), "lacks the rate of the CPU"),
                (re.sub(".*0x020700.*", "", H100.xml()), "has no NIC"),
                ("<system/>", "has no GPU"), ("", "is empty"),
                (H100.xml()[:900], r"line \d+: it is not XML"),
                ("<graphs/>", "line 1: it begins with <graphs>"),
                ('<!DOCTYPE a [<!ENTITY b "c">]><system/>', "no DOCTYPE"),
                ("<system>" + "<pci>" * 99, "too deeply"),
                ('<system><cpu host_hash="1"/><cpu host_hash="2"/></system>', "several hosts")):
            self.assertRegex(self.refusal(xml), "topo.xml: .*" + reason)

    def test_so_are_wrong_options(self):
        other = self.write("other.xml", H100.xml())
        for flags, reason in ((["--nic-rate", "400"], "not a rate"),
                              (["--inside-rate", "nanGB/s"], "not a rate"),
                              (["--across-rails", "nan"], "from 0 to 1"),
                              (["--nics", "mlx5_9"], "no NIC 'mlx5_9'"),
                              (["--layout", other], "two layouts"),
                              (["--layout", f"n7={other}"], "n7, which is not among")):
            self.assertIn(reason, self.refusal(H100.xml(), *flags))


def _nccl_tests(hosts, speed, test="all_reduce_perf"):
    ranks = "".join(f"#  Rank {rank} Group  0 Pid 7 on {host} device {rank % 8} [0x1b] GPU\n"
                    for rank, host in enumerate(it for it in hosts for _ in range(8)))
    return (f"# Collective test starting: {test}\n# nThread 1 nGpus 1 minBytes 8\n{ranks}"
            "# size count type redop root time algbw busbw #wrong time algbw busbw #wrong\n"
            f"8388608 2097152 float sum -1 9 {speed} {speed} 0 9 {speed} {speed} 0\n"
            "# Out of bounds values : 0 OK\n# Avg bus bandwidth : 1\n")


class Diagnosis(ProgramTest):
    def diagnose(self):
        done = self.run_program("fabricscope", "job", "diagnose", str(self.directory), "--json")
        self.assertEqual(done.returncode, 0, done.stderr)
        return json.loads(done.stdout)

    def write_runs(self, with_n1, test="all_reduce_perf"):
        self.write("runs.log", "".join(
            _nccl_tests(pair, with_n1 if "n1" in pair else 370, test)
            for pair in itertools.combinations([f"n{it}" for it in range(1, 7)], 2)))

    def test_a_host_with_fewer_nvlinks_is_not_called_a_slow_network(self):
        self.write_runs(180)
        self.assertEqual(self.diagnose()["verdict"], "slow_network")
        self.write("topo-n1.xml", H800.xml())
        self.write("topo.xml", H100.xml())
        found = self.diagnose()
        self.assertEqual((found["verdict"], found["culprit_hosts"]), ("straggler", ["n1"]))
        self.assertIn("the fabric is not to blame", found["summary"])

    def test_a_layout_excuses_nothing_else(self):
        for speed, test, layouts in ((120, "all_reduce_perf", {"n1": H800}),
                                     (180, "alltoall_perf", {"n1": H800}),
                                     (180, "all_reduce_perf", {"n1": H100}),
                                     (180, "all_reduce_perf", {"n1": H800, "n2": H800}),
                                     (180, "all_reduce_perf", {"any": H800})):
            for path in self.directory.glob("*.xml"):
                path.unlink()
            self.write_runs(speed, test)
            for host, kind in layouts.items():
                self.write(f"{host}.xml", kind.xml())
            self.assertEqual(self.diagnose()["verdict"], "slow_network", (speed, test, layouts))

    def test_nor_a_path_or_a_host_that_is_slower_than_others_with_that_layout(self):
        hosts = [f"n{it}" for it in range(1, 7)]
        self.write("topo.xml", H800.xml())
        self.write("topo-n6.xml", H100.xml())
        for is_slow in (lambda pair: pair == ("n1", "n2"), lambda pair: "n1" in pair):
            self.write("runs.log", "".join(_nccl_tests(pair, 152 if is_slow(pair) else 205)
                                           for pair in itertools.combinations(hosts, 2)))
            self.assertEqual(self.diagnose()["verdict"], "slow_network")

    def test_a_run_far_below_its_nics_rate_is_explained_and_a_split_is_offered(self):
        self.write("run.log", _nccl_tests(["n1", "n2"], 135))
        self.write("topo.xml", dataclasses.replace(H800, nvlinks=6).xml())
        found = self.diagnose()
        self.assertIn("bound inside that host, and not by the fabric",
                      " ".join(found["findings"][0]["evidence"]))
        self.assertIn("Split into 2 logical nodes", found["advice"])
