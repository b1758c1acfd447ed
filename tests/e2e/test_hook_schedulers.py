"""The hooks that drain a host or ask a job to checkpoint, against real schedulers."""

import json
import re
from pathlib import Path
from typing import Any

from .schedulers import SchedulerTest
from .test_hook_program import Caller, Request, Tool, on_host, request
from .test_schedulers import pod

HOSTILE_HOSTS = ["n[1-4]", "n1,n2", "n1.x,n2", "ALL", "all", "--all", "-l=a", "n1 State=DOWN",
                 "$(touch hacked)", "../n1", "node/n1", 'n1"}', "n1\nn2", "n9"]

# Notes each signal that it gets under the name that it is given.
LISTENER = """\
trap "echo USR1 >>$1.signals" USR1
trap "echo USR2 >>$1.signals" USR2
: >"$1.signals"
for _ in $(seq 600); do sleep 0.1; done
"""


def on_jobs(source: str, *ids: str) -> Request:
    return request("apply", jobs=[{"id": it, "source": source} for it in ids])


class Slurm(SchedulerTest):
    def scontrol(self, *words: str) -> str:
        return self.call([*self.slurm, "scontrol", *words])

    def unprivileged(self, tool: str) -> str:
        return " ".join([f"--{tool}=env", *self.slurm, "unshare", "--map-user=daemon", tool])

    def nodes(self) -> dict[str, tuple[str, str]]:
        """The state and the reason of each that is not simply idle."""
        shown = self.scontrol("--oneliner", "show", "nodes").replace("+NOT_RESPONDING", "")
        found = re.findall(r"NodeName=(\S+).*? State=(\S+)(?:.*Reason=(.*) \[)?", shown)
        self.assertEqual(len(found), 4)
        return {name: (state, reason) for name, state, reason in found if state != "IDLE" or reason}

    def test_a_node_is_drained_and_undrained_by_its_own_action_alone(self) -> None:
        self.start_slurm()
        tool = Tool(self, "scontrol", [*self.slurm, "scontrol"])
        hook = Caller(self, "slurm-drain", tool.flag)
        ours = {"n2": ("IDLE+DRAIN", "fabricscope: action a1")}

        for host in HOSTILE_HOSTS:
            hook.expect(on_host("apply", host), 1, "Slurm has no node")
        hook.expect(on_host("undo", "ALL"), 0, "Nothing to undo")
        hook.expect(on_host("undo", "n2"), 0, "Nothing to undo")
        hook.expect(request("apply", target={"type": "switch"}), 1, "no host")
        Caller(self, "slurm-drain", self.unprivileged("scontrol")).expect(
            on_host("apply", "n2"), 1, "takes a Slurm administrator")
        self.assertEqual(self.nodes(), {})

        for host in ("N2.cluster.example", "n2"):
            hook.expect(on_host("apply", host), 0, "Drained n2")
        hook.expect(on_host("apply", "n2", "a"), 1, "already IDLE+DRAIN")
        hook.expect(on_host("undo", "n2", "a"), 0, "Left n2 alone")
        self.assertEqual(self.nodes(), ours)
        hook.expect(on_host("undo", "N2.cluster.example"), 0, "Undrained n2")
        self.assertEqual(self.nodes(), {})

        with self.subTest("an id that is not plain"):
            hook.expect(on_host("apply", "n2", '" State=DOWN'), 0, "Drained n2")
            self.assertRegex(" ".join(self.nodes()["n2"]), r"^IDLE\+DRAIN fabricscope: action \w+$")
            hook.expect(on_host("undo", "n2", '" State=DOWN'), 0, "Undrained n2")

        for state in ("DRAIN", "DOWN"):
            with self.subTest(f"an administrator sets {state}"):
                hook.expect(on_host("apply", "n3"), 0, "Drained n3")
                self.scontrol("update", "NodeName=n3", f"State={state}", "Reason=new [fan]")
                before = self.nodes()
                hook.expect(on_host("undo", "n3"), 0, "for the reason 'new [fan]'")
                hook.expect(on_host("apply", "n3"), 1, "for the reason 'new [fan]'")
                self.assertEqual(self.nodes(), before)
                self.scontrol("update", "NodeName=n3", "State=RESUME")

        with self.subTest("a drained node goes down, and keeps its reason"):
            hook.expect(on_host("apply", "n4"), 0, "Drained n4")
            self.scontrol("update", "NodeName=n4", "State=DOWN", f"Reason={ours['n2'][1]}")
            hook.expect(on_host("undo", "n4"), 0, "still down")
            self.assertEqual(self.nodes()["n4"][0], "DOWN")
        others = self.nodes()

        with self.subTest("killed after the effect"):
            for action, words, nodes in [("apply", "Drained n2", others | ours),
                                         ("undo", "Nothing", others)]:
                call = on_host(action, "n2")
                hook.kill(tool.stall("update", hook, call))
                self.assertEqual(self.nodes(), nodes)
                hook.expect(call, 0, words)
                self.assertEqual(self.nodes(), nodes)

        with self.subTest("its command does not outlive a killed hook"):
            hook.kill(tool.stall("update", hook, on_host("apply", "n2"), when="before"))
            hook.expect(on_host("undo", "n2"), 0, "Nothing to undo")
            self.assertFalse(Path(f"/proc/{tool.stalled_pid}").exists())

        with self.subTest("an undo waits for an orphaned apply"):
            orphan = tool.stall("update", hook, on_host("apply", "n2"), when="before")
            undo = on_host("undo", "n2")
            hook.expect(undo, 75, "still running", "--timeout=1")
            waiting = hook.start(undo)
            tool.resume()
            hook.finish(orphan, 0, "Drained n2")
            hook.finish(waiting, 0, "Undrained n2")
            self.assertEqual(self.nodes(), others)

        self.scontrol("shutdown", "slurmctld")
        self.await_controller_gone()
        hook.expect(on_host("apply", "n2"), 75, "Unable to contact slurm controller")

    def await_controller_gone(self) -> None:
        self.eventually("slurmctld to end", lambda: ":6817" not in self.call(
            [*self.inside, "ss", "--listening", "--tcp", "--numeric"]))

    def submit(self, name: str, comment: str, *flags: str) -> str:
        """Its script, and its one step, each note their signals."""
        script = f"srun --overlap sh listener {name}-step & exec sh listener {name}-batch"
        return self.call([*self.slurm, "sbatch", "--parsable", f"--chdir={self.directory}",
                          "--mem=0", "--nodelist=n1", f"--comment={comment}", *flags,
                          f"--wrap={script}"])

    def signals(self) -> dict[str, list[str]]:
        return {path.stem: path.read_text().split() for path in self.directory.glob("*.signals")}

    def await_signals(self, wanted: dict[str, list[str]]) -> None:
        self.eventually(f"the signals {wanted}", lambda: all(
            len(self.signals()[name]) >= len(signals) for name, signals in wanted.items()))
        self.assertEqual({name: it for name, it in self.signals().items() if it}, wanted)

    def test_jobs_that_opt_in_are_signalled_once(self) -> None:
        self.start_slurm()
        self.write("listener", LISTENER)
        plain = self.submit("plain", "no-fabricscope:checkpoint")
        steps = self.submit("steps", f"a,fabricscope:checkpoint\n{plain} RUNNING "
                                     "fabricscope:checkpoint")
        array = self.submit("task", "fabricscope:checkpoint=batch", "--array=3")
        held = self.submit("held", "fabricscope:checkpoint", "--hold")
        self.eventually("the jobs to listen", lambda: len(self.signals()) == 6)
        scancel = Tool(self, "scancel", [*self.slurm, "scancel"])
        squeue = Tool(self, "squeue", [*self.slurm, "squeue"])
        hook = Caller(self, "checkpoint", scancel.flag, squeue.flag)

        hook.expect(on_jobs("slurm", f"{plain},{steps}", "--user=nobody", f"{steps}.0", ""), 1,
                    "not the id of a Slurm job", "--all-jobs")
        call = on_jobs("slurm", plain, steps, steps, f"{array}_3", array, held, "999")
        Caller(self, "checkpoint", self.unprivileged("scancel"), squeue.flag).expect(
            call, 1, "permission denied")
        for _ in range(2):
            hook.expect(call, 0, f"Asked {steps} and {array}_3 to checkpoint; not opted in: "
                                 f"{plain}; not running: {array}, {held} and 999.")
        hook.expect({**call, "action": "undo", "idempotency_key": "other"}, 0, "nothing to undo")
        heard = {"steps-step": ["USR1"], "task-batch": ["USR1"]}
        self.await_signals(heard)

        call = on_jobs("slurm", steps, plain)
        flags = ("--signal=USR2", "--all-jobs", "--to=batch")
        hook.kill(scancel.stall(steps, hook, call, *flags))
        self.await_signals(heard | {"steps-batch": ["USR2"]})
        hook.expect(call, 0, f"Asked {plain} to checkpoint; perhaps asked: {steps}.", *flags)
        # Anything that the retry sent the first job has come by the time that this has.
        hook.expect(on_jobs("slurm", steps), 0, "Asked", "--to=batch")
        self.await_signals(heard | {"steps-batch": ["USR2", "USR1"], "plain-batch": ["USR2"]})

        self.scontrol("shutdown", "slurmctld")
        self.await_controller_gone()
        hook.expect(on_jobs("slurm", steps), 75, "Unable to contact slurm controller")


NOT_READY = "node.kubernetes.io/not-ready=:NoSchedule"


class Kubernetes(SchedulerTest):
    def admin(self, *arguments: str, body: Any = None) -> str:
        return self.call([*self.kubectl("admin"), *arguments], json.dumps(body))

    def create(self, *items: Any) -> None:
        self.admin("create", "--validate=false", "--filename=-",
                   body={"apiVersion": "v1", "kind": "List", "items": items})

    def read(self, path: str) -> Any:
        return json.loads(self.admin("get", f"--raw=/api/v1/{path}"))

    def taints(self) -> dict[str, list[str]]:
        """Of the nodes whose taints are not those of a new one."""
        found = {node["metadata"]["name"]: [f"{it['key']}={it.get('value', '')}:{it['effect']}"
                                            for it in node["spec"].get("taints", [])]
                 for node in self.read("nodes")["items"]}
        return {name: taints for name, taints in found.items() if taints != [NOT_READY]}

    def allow(self, resource: str, *verbs: str) -> None:
        name = "-".join([resource, *verbs])
        self.admin("create", "clusterrole", name, f"--resource={resource}",
                   "--verb=" + ",".join(verbs))
        self.admin("create", "clusterrolebinding", name, f"--clusterrole={name}", "--user=reader")

    # One test, since the server takes longer to start than all of it takes to run.
    def test_taints_and_annotations(self) -> None:
        self.start_kubernetes()
        self.tool = Tool(self, "kubectl", self.kubectl("reader"))
        with self.subTest("kubernetes-taint"):
            self.check_taints()
        with self.subTest("checkpoint"):
            self.check_annotations()
        away = " ".join([*self.kubectl("reader"), "--server=https://127.0.0.1:1"])
        Caller(self, "kubernetes-taint", "--kubectl", away).expect(
            on_host("undo", "n1"), 75, "refused")
        Caller(self, "checkpoint", "--kubectl", away).expect(
            on_jobs("kubernetes", "ml/llm"), 75, "refused")

    def check_taints(self) -> None:
        self.create(*({"apiVersion": "v1", "kind": "Node", "metadata": {"name": name},
                       "spec": {"unschedulable": name == "n4"}}
                      for name in ("n1", "n2.example.org", "n3.a.org", "n3.b.org", "n4")))
        hook = Caller(self, "kubernetes-taint", self.tool.flag)
        ours = "fabricscope/drained=a1:NoSchedule"
        self.allow("nodes", "get", "list")
        hook.expect(on_host("apply", "n1"), 1, 'cannot patch resource "nodes"')
        self.allow("nodes", "patch")
        for host in HOSTILE_HOSTS:
            hook.expect(on_host("apply", host), 1, "Kubernetes has no node")
        hook.expect(on_host("apply", "n3"), 1, "n3.a.org and n3.b.org")
        hook.expect(on_host("apply", "n4"), 1, "already cordoned")
        hook.expect(on_host("undo", "n1"), 0, "Nothing to undo")
        self.assertEqual(self.taints(), {})

        # Somebody else's taint comes between the hook's reading and its writing.
        admin = " ".join(self.kubectl("admin"))
        self.tool.on("patch", before=f"{admin} taint node n2.example.org gpu=a100:NoSchedule")
        for _ in range(2):
            hook.expect(on_host("apply", "N2"), 0, f"Tainted n2.example.org with {ours}")
        hook.expect(on_host("apply", "n2", "a2"), 1, f"already has the taint {ours}")
        hook.expect(on_host("undo", "n2", "a2"), 0, "Left n2.example.org alone")
        self.assertCountEqual(self.taints()["n2.example.org"],
                              [NOT_READY, "gpu=a100:NoSchedule", ours])
        self.tool.on("patch", before=f"{admin} taint node n2.example.org gpu-")
        hook.expect(on_host("undo", "N2"), 0, "Removed")
        self.assertEqual(self.taints(), {})

        # A node with no list of taints at all, and a hook that is killed after its effect.
        self.admin("taint", "node", "n1", "node.kubernetes.io/not-ready-")
        for action, words, taints in [("apply", "Tainted", [ours]), ("undo", "Nothing", [])]:
            call = on_host(action, "n1.example.org")
            hook.kill(self.tool.stall("patch", hook, call))
            hook.expect(call, 0, words)
            self.assertEqual(self.taints(), {"n1": taints})

        hook.expect(on_host("apply", "n1", '"},{"key":"x'), 0, "Tainted")
        self.admin("taint", "node", "n1", "--overwrite", "fabricscope/drained=keep:NoSchedule")
        hook.expect(on_host("undo", "n1", '"},{"key":"x'), 0, "Left n1 alone")
        self.assertEqual(self.taints(), {"n1": ["fabricscope/drained=keep:NoSchedule"]})

    def annotations(self) -> dict[str, str]:
        return {it["name"]: it["annotations"]["fabricscope/checkpoint"]
                for it in (item["metadata"] for item in self.read("pods")["items"])
                if "annotations" in it}

    def check_annotations(self) -> None:
        jobset = {"jobset.sigs.k8s.io/jobset-name": "llm"}
        running = [
            pod("llm-a", "n1", jobset, ("Job", "llm-leader")), pod("llm-b", "n2", jobset),
            pod("twin", "n1", jobset, namespace="other"),
            pod("batch", "n1", owner=("Job", "a,b\n--all")),
            pod("ours", "n1", {"example.org/run": "ours", "ray.io/cluster": "llm"}),
            pod("daemon", "n1", owner=("DaemonSet", "llm"))]
        self.create(*({"apiVersion": "v1", "kind": "Namespace", "metadata": {"name": name}}
                      for name in ("ml", "other")), *running, pod("waiting", "n1", jobset))
        for made in running:
            path = "/api/v1/namespaces/{namespace}/pods/{name}/status".format(**made["metadata"])
            self.admin("replace", f"--raw={path}", "--filename=-",
                       body={**made, "status": {"phase": "Running"}})
        hook = Caller(self, "checkpoint", self.tool.flag, "--labels=example.org/run")
        self.allow("pods", "get", "list")
        hook.expect(on_jobs("kubernetes", "ml/llm"), 1, 'cannot patch resource "pods"')
        self.allow("pods", "patch")
        hook.expect(on_jobs("kubernetes", "--all-namespaces/llm", "ml/", "llm"), 1, "NAMESPACE")

        # The ids are the collector's own.
        self.follow(kubernetes={"command": self.kubectl("reader"), "labels": ["example.org/run"]})
        self.await_running("ml/llm", "other/llm", "ml/a,b?--all", "ml/ours")
        first = on_jobs("kubernetes", "ml/llm", "ml/llm-leader")
        hook.kill(self.tool.stall("annotate", hook, first))
        versions = self.read("pods")["items"]
        hook.expect(first, 0, "Asked ml/llm to checkpoint; not running: ml/llm-leader.")
        self.assertEqual(self.read("pods")["items"], versions)
        self.assertEqual(self.annotations(), dict.fromkeys(["llm-a", "llm-b"],
                                                           first["idempotency_key"]))
        second = on_jobs("kubernetes", "ml/llm", "ml/a,b?--all", "ml/ours")
        hook.expect(second, 0, "Asked ml/llm, ml/a,b?--all and ml/ours to checkpoint.")
        hook.expect(first, 0, "Asked ml/llm")
        self.assertEqual(self.annotations(), dict.fromkeys(["llm-a", "llm-b", "batch", "ours"],
                                                           second["idempotency_key"]))
