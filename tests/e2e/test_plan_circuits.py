"""`fabricscope plan circuits`, with each plan checked from its assignments alone."""

import itertools
import json
import os
import random
import shutil
from collections import Counter

from . import circuit_model as model
from .openapi import OPERATIONS, Reply, problems_of
from .programs import ProgramTest


def _counts(circuits):
    return Counter({(it["spine"], it["pod_a"], it["pod_b"]): it["links"] for it in circuits})


def _demand_of(shape, pairs):
    demand = model.empty_demand(*shape)
    for (a, b), links in pairs.items():
        demand["demand"][a][b] = demand["demand"][b][a] = links
    return demand


class Planning(ProgramTest):
    def run_plan(self, demand, *flags, today=None):
        if today is not None:
            flags += ("--today", self.write("today.json", json.dumps(today)))
        text = demand if isinstance(demand, str) else json.dumps(demand, indent=1)
        return self.run_program("fabricscope", "plan", "circuits", self.write("demand.json", text),
                                *flags)

    def plan(self, demand, today=None):
        done = self.run_plan(demand, "--json", today=today)
        self.assertEqual(done.returncode, 0, done.stderr)
        plan = json.loads(done.stdout)
        strands = model.strands_of(plan)
        self.assertEqual(Counter(it[:2] for it in strands), model.pairs_of(demand))
        self.assertEqual(len(set(strands)), len(plan["assignments"]))
        loads = model.loads_of(strands)
        links, per_pod = demand["links_per_leaf_spine"], demand["leaves_per_pod"]
        self.assertEqual(plan["worst_load"], max(loads.values(), default=0))
        self.assertEqual(plan["contended"], sum(it > links for it in loads.values()))
        self.assertTrue(all(0 <= spine < demand["spines_per_pod"] for _, spine in loads))
        circuits = _counts(plan["circuits"])
        needed = Counter((spine, a // per_pod, b // per_pod) for a, b, spine in strands
                         if a // per_pod != b // per_pod)
        self.assertEqual(bool(needed - circuits), bool(plan["warnings"]))
        ports = model.loads_of([(a, b, spine) for spine, a, b in circuits.elements()])
        self.assertLessEqual(max(ports.values(), default=0), links * per_pod)
        if today is not None:
            before = _counts(today["circuits"])
            self.assertEqual(_counts(plan["connect"]), circuits - before)
            self.assertEqual(_counts(plan["disconnect"]), before - circuits)
        return plan


class Plans(Planning):
    def test_saturated_demand_is_free_of_contention_with_an_even_number_of_links(self):
        dice = random.Random(1)
        for case in range(60):
            shape = (dice.randint(2, 6), dice.randint(1, 5), dice.randint(1, 7), 1 + case % 4)
            plan = self.plan(model.random_demand(dice, shape, within_pods=case % 3 == 0))
            self.assertLessEqual(plan["worst_load"], shape[3] + shape[3] % 2, shape)

    def test_so_is_nearly_all_with_an_odd_number(self):
        dice = random.Random(2)
        for shape in ((8, 8, 8, 1), (8, 4, 16, 1), (6, 6, 5, 3)):
            plan = self.plan(model.random_demand(dice, shape))
            self.assertEqual((plan["worst_load"], plan["verdict"]), (shape[3], "optimal"))

    def test_three_leaves_in_a_triangle_cannot_be_and_it_says_so(self):
        plan = self.plan(_demand_of((3, 1, 2, 1), {(0, 1): 1, (1, 2): 1, (0, 2): 1}))
        self.assertEqual((plan["worst_load"], plan["verdict"], plan["contended"]),
                         (2, "optimal", 1))
        self.assertIn("leave 1 link of the demand with no circuit", plan["warnings"][0])
        self.assertIn("No circuit is left for the pods", plan["warnings"][1])

    def test_pods_that_lack_ports_still_each_get_a_circuit(self):
        plan = self.plan(_demand_of((3, 1, 3, 1), {(0, 1): 1, (0, 2): 1, (1, 2): 2}))
        self.assertEqual(len({it[1:] for it in _counts(plan["circuits"])}), 3)

    def test_what_it_cannot_prove_is_not_called_optimal(self):
        petersen = [pair for at in range(5)
                    for pair in ((at, (at + 1) % 5), (at, at + 5), (at + 5, (at + 2) % 5 + 5))]
        plan = self.plan(_demand_of((5, 2, 3, 1), dict.fromkeys(petersen, 1)))
        self.assertEqual((plan["worst_load"], plan["lower_bound"], plan["verdict"]),
                         (2, 1, "best_found"))

    def test_no_demand_takes_no_circuit(self):
        self.assertEqual(self.plan(model.empty_demand(2, 2, 2, 2))["circuits"], [])


class AgainstGlpk(Planning):
    def test_small_cases_have_its_optimum(self):
        if not shutil.which("glpsol"):
            self.assertNotEqual(os.environ.get("CI"), "true", "there is no glpsol")
            self.skipTest("there is no glpsol; run `deploy/packages solver`")
        dice = random.Random(3)
        above_even = 0
        for case in range(120):
            shape = (dice.randint(3, 5), dice.randint(1, 2), dice.randint(2, 4), 1 + case % 3)
            demand = model.random_demand(dice, shape, dice.choice((0.7, 1, 1)))
            if not model.pairs_of(demand):
                continue
            plan = self.plan(demand)
            best = model.solve_with_glpk(demand, 5)[0]
            if best is None:
                continue
            self.assertEqual(plan["worst_load"], best, demand)
            self.assertLessEqual(plan["lower_bound"], best, demand)
            above_even += best > -(-max(map(sum, demand["demand"])) // shape[2])
        self.assertGreater(above_even, 3)


class Changes(Planning):
    # Leaf 0 talks to pod 1 and leaf 1 to pod 2, and each of those pods is reached by one spine.
    DEMAND = _demand_of((3, 2, 2, 2), {(0, 2): 4, (1, 4): 4})
    POLARIZED = {"circuits": [{"spine": 0, "pod_a": 0, "pod_b": 1, "links": 4},
                              {"spine": 1, "pod_a": 0, "pod_b": 2, "links": 4}]}

    def test_polarized_circuits_are_shown_with_what_mends_them(self):
        plan = self.plan(self.DEMAND, self.POLARIZED)
        self.assertEqual((plan["before"]["worst_load"], plan["before"]["worst_circuit_load"]),
                         (4, 1))
        self.assertEqual((plan["worst_load"], plan["hashed"]["worst_load"]), (2, 2))
        self.assertEqual(_counts(plan["connect"]), {(1, 0, 1): 2, (0, 0, 2): 2})
        text = self.run_plan(self.DEMAND, today=self.POLARIZED).stdout
        self.assertRegex(text, r"Before, hashed +4 +1 +leaf 0, spine 0")
        self.assertRegex(text, r"\n +0 +0 +1 +2 +4 +-2\n")

    def test_demand_between_pods_with_no_circuit_is_counted_apart(self):
        plan = self.plan(self.DEMAND, {"circuits": self.POLARIZED["circuits"][:1]})
        self.assertEqual(plan["before"]["unserved_links"], 4)

    def test_its_own_plan_needs_no_change_whatever_the_order_of_the_spines(self):
        demand = model.random_demand(random.Random(4), (6, 4, 6, 2))
        today = self.plan(demand)
        for it in today["circuits"]:
            it["spine"] = (it["spine"] + 2) % 6
        plan = self.plan(demand, today)
        self.assertEqual((plan["connect"], plan["disconnect"]), ([], []))

    def test_a_small_change_of_demand_changes_few_circuits(self):
        demand = model.random_demand(random.Random(5), (6, 6, 8, 2))
        today = self.plan(demand)
        for a, b in list(model.pairs_of(demand))[::40]:
            demand["demand"][a][b] = demand["demand"][b][a] = 0
        blind = _counts(self.plan(demand)["circuits"]) - _counts(today["circuits"])
        new = _counts(self.plan(demand, today)["connect"])
        self.assertLess(new.total(), blind.total() / 2)

    def test_less_demand_needs_no_new_circuit(self):
        for shape in ((8, 8, 8, 2), (8, 8, 16, 1)):
            demand = model.random_demand(random.Random(8), shape)
            today = self.plan(demand)
            a, b = next(iter(model.pairs_of(demand)))
            demand["demand"][a][b] = demand["demand"][b][a] = 0
            self.assertEqual(self.plan(demand, today)["connect"], [])

    def test_idle_circuits_stay_where_their_ports_are_free(self):
        idle = {"circuits": [{"spine": 0, "pod_a": 2, "pod_b": 1, "links": 1}]}
        done = self.run_plan(self.DEMAND, "--json", today=idle)
        self.assertEqual(json.loads(done.stdout)["disconnect"], [])


def _pods(circuits, uplinks=2):
    """Two pods, each of one leaf with four hosts and two spines. `circuits` join those spines."""
    links = [(f"gpu-{host}", f"leaf-{host // 4}") for host in range(8)]
    links += [(f"leaf-{spine // 2}", f"spine-{spine}") for spine in range(4)
              for _ in range(uplinks if spine == 3 else 2)]
    plain = len(links)
    links += [(f"spine-{a}", f"spine-{b}") for a, b in circuits]
    return json.dumps({"version": 1, "devices": [
        {"name": it, "role": "host" if it.startswith("gpu") else "switch"}
        for it in sorted({name for link in links for name in link})], "links": [
        {"a": {"device": a, "port": f"p{at}"}, "b": {"device": b, "port": f"p{at}"},
         "circuit": at >= plain} for at, (a, b) in enumerate(links)]})


class OfAFabric(Planning):
    DEMAND = _demand_of((2, 1, 2, 2), {(0, 1): 4})
    THROUGH_ONE_SPINE = _pods([(0, 2)] * 2)

    def test_today_s_circuits_and_the_names_come_from_a_topology(self):
        done = self.run_plan(self.DEMAND, "--topology", self.write("t", self.THROUGH_ONE_SPINE))
        self.assertRegex(done.stdout, r"\n +1 +spine-1 +spine-3 +2 +0 +\+2\n", done.stderr)
        self.assertRegex(done.stdout, r"Before, hashed +4 +2 +leaf-0 to spine-0")

    def test_one_that_is_not_of_like_pods_is_refused_with_the_reason(self):
        for topology, demand, reason in (
                (_pods([]), self.DEMAND, "marks no link as a circuit"),
                (_pods([(0, 3)]), self.DEMAND, "two spines with the same place"),
                (_pods([(0, 2)], uplinks=1), self.DEMAND, "leaf-1 has 1 cable to spine-3"),
                (_pods([(0, 2)]), model.empty_demand(3, 1, 2, 2), "the topology has pods 2")):
            done = self.run_plan(demand, "--topology", self.write("t", topology))
            self.assertEqual(done.returncode, 2)
            self.assertIn(reason, done.stderr)

    def test_demand_comes_from_the_running_jobs(self):
        self.topology = self.write("t", self.THROUGH_ONE_SPINE)
        collector = self.start("collector")
        analyzer = self.start("analyzer", collector_url=collector.url)

        def ask(*arguments):
            return self.run_program("fabricscope", *arguments, "--analyzer", analyzer.url)
        self.eventually("a refusal", lambda: "no running job is known" in ask(
            "plan", "circuits", "--jobs").stderr)
        self.assertIn("no srv6_block", ask("denylist").stderr)
        flows = [{"src": f"gpu-{it}:p{it}", "dst": f"gpu-{it + 4}:p{it + 4}", "source_port": 50000}
                 for it in range(4)]
        for job in ({"id": "a", "flows": flows}, {"id": "unknown"}):
            status, text = collector.request(
                "POST", "/v1/jobs", json.dumps({**job, "hosts": ["gpu-[0-7]"]}).encode(),
                {"Content-Type": "application/json"})
            self.assertEqual(status, 200, text)
        self.eventually("both jobs", lambda: "known: unknown" in ask(
            "plan", "circuits", "--jobs", "--json").stdout)
        status, text = analyzer.request("GET", "/v1/plan/circuits")
        plan = json.loads(text)
        self.assertEqual((plan["before"]["least_load"], plan["worst_load"]), (4, 2))
        self.assertEqual(_counts(plan["connect"]), {(1, 0, 1): 2})
        operation, = (it for it in OPERATIONS if it.path == "/v1/plan/circuits")
        self.assertEqual(problems_of([Reply(operation, status, text)]), [])


class BadInput(Planning):
    def refusal(self, demand, today=None):
        done = self.run_plan(demand, today=today)
        self.assertEqual((done.returncode, done.stdout), (2, ""))
        return done.stderr

    def test_demand_is_refused_with_the_reason_and_the_line(self):
        for matrix, reason in (
                ([[0, 4], [3, 0]], "not symmetric: 4 from leaf 0 to leaf 1, and 3 back"),
                ([[0, -1], [-1, 0]], "from leaf 0 to leaf 1 is -1, and cannot be negative"),
                ([[0, 5], [5, 0]], "leaf 0 asks for 5 links, and has only 4 uplinks"),
                ([[0, 1e30], [1e30, 0]], "has only 4 uplinks"),
                ([[0, 1.5], [1.5, 0]], "whole links"),
                ([[1, 0], [0, 0]], "under one leaf"),
                ([[0, 1], [1]], "the row of leaf 1 has 1 number, and needs 2"),
                ([[0, 1]], "has 1 row, and needs 2"),
                ([[0, "many"], [1, 0]], "a demand")):
            said = self.refusal({**model.empty_demand(2, 1, 2, 2), "demand": matrix})
            self.assertRegex(said, r"demand.json:\d+: ")
            self.assertIn(reason, said)
        self.assertIn("too many", self.refusal({**model.empty_demand(2, 1, 2, 2), "pods": 512,
                                                "leaves_per_pod": 4096}))
        self.assertIn("pods", self.refusal(""))

    def test_so_are_circuits_that_cannot_be(self):
        for change, reason in (({"links": 3}, "spine 0 of pod 0 has 3 circuits, and only 2 ports"),
                               ({"pod_b": 0}, "both ends are pod 0"), ({"spine": 2}, "spine")):
            circuit = {"spine": 0, "pod_a": 0, "pod_b": 1, "links": 1, **change}
            self.assertIn(reason,
                          self.refusal(model.empty_demand(2, 1, 2, 2), {"circuits": [circuit]}))


class FlowLevel(Planning):
    def test_flows_run_at_full_rate_and_do_not_on_circuits_from_pod_totals(self):
        for seed, grain in itertools.product((6, 7), (1, 4)):
            dice = random.Random(seed)
            demand = model.random_demand(dice, (16, 4, 8, 2), grain=grain)
            ours = model.strand_rates(demand, model.strands_of(self.plan(demand)))
            theirs = self.plan(model.pod_totals(demand))["circuits"]
            self.assertAlmostEqual(min(ours), 1)
            self.assertLess(min(model.strand_rates(demand, model.steer(dice, demand, theirs, 50))),
                            0.7)
